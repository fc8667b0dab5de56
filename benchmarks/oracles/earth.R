# Usage: Rscript earth.R REPEATS (TRAIN.csv TEST.csv "nk penalty degree fast.k Auto.linpreds")...
# Prints earth's version, then one line per job: the minimum CPU seconds of a fit, and the test predictions.
suppressMessages(library(earth))
FITS_PER_TIMING <- 5  # R's clock has a resolution of 1 ms

arguments <- commandArgs(trailingOnly = TRUE)
repeats <- as.integer(arguments[1])
jobs <- matrix(arguments[-1], nrow = 3)
cat(as.character(packageVersion("earth")), "\n", sep = "")
for (job in seq_len(ncol(jobs))) {
  train <- as.matrix(read.csv(jobs[1, job]))
  test <- as.matrix(read.csv(jobs[2, job]))
  settings <- scan(text = jobs[3, job], quiet = TRUE)
  target_column <- ncol(train)
  x <- train[, -target_column, drop = FALSE]
  y <- train[, target_column]
  fit_model <- function() {
    earth(
      x, y, nk = settings[1], penalty = settings[2], degree = settings[3], fast.k = settings[4],
      Auto.linpreds = as.logical(settings[5])
    )
  }
  time_fit <- function() {
    sum(system.time(for (i in seq_len(FITS_PER_TIMING)) fit_model())[1:2]) / FITS_PER_TIMING
  }
  seconds <- if (repeats > 1) min(replicate(repeats, time_fit())) else NaN
  cat(seconds, sprintf("%.12g", predict(fit_model(), test[, -target_column, drop = FALSE])), "\n")
}
