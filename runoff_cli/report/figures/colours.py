"""Okabe and Ito's colour-blind-safe palette, without its yellow, which has too little contrast on white."""

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE = COLOURS
BLACK, GREY = "#1a1a1a", "#8c8c8c"
