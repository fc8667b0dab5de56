import java.io.FileReader;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import weka.classifiers.Classifier;
import weka.core.Instances;
import weka.core.Version;

/**
 * Usage: WekaM5 REPEATS (TRAIN.arff TEST.arff "CLASSIFIER OPTIONS")...
 *
 * Prints Weka's version, then one line per job: the minimum CPU seconds of a fit, and the test predictions.
 */
public class WekaM5 {
    public static void main(String[] args) throws Exception {
        System.out.println(Version.VERSION);
        for (int job = 1; job < args.length; job += 3) {
            Instances train = readInstances(args[job]), test = readInstances(args[job + 1]);
            String[] tokens = args[job + 2].split(" ");
            Classifier model = null;
            long minNanos = Long.MAX_VALUE;
            for (int repeat = 0; repeat < Integer.parseInt(args[0]); repeat++) {
                model = Classifier.forName(tokens[0], Arrays.copyOfRange(tokens, 1, tokens.length));
                long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
                model.buildClassifier(train);
                minNanos = Math.min(minNanos, ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start);
            }
            StringBuilder line = new StringBuilder().append(minNanos / 1e9);
            for (int row = 0; row < test.numInstances(); row++) {
                line.append(' ').append(model.classifyInstance(test.instance(row)));
            }
            System.out.println(line);
        }
    }

    private static Instances readInstances(String path) throws Exception {
        Instances table = new Instances(new FileReader(path));
        table.setClassIndex(table.numAttributes() - 1);
        return table;
    }
}
