import com.yahoo.labs.samoa.instances.DenseInstance;
import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.nio.ByteBuffer;
import java.nio.DoubleBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import moa.cluster.Cluster;
import moa.clusterers.clustree.ClusTree;

/**
 * Times MOA's ClusTree for benchmarks/clustree.py.
 *
 * <p>Arguments: a file of points, their dimensions, the horizon, the tree's height, and a file for the centres. Both
 * files hold big-endian doubles. Prints the seconds of the fastest pass; the first passes warm the JVM.
 */
public class ClusTreeDriver {
    public static void main(String[] args) throws Exception {
        DoubleBuffer values = ByteBuffer.wrap(Files.readAllBytes(Path.of(args[0]))).asDoubleBuffer();
        int dim = Integer.parseInt(args[1]);
        DenseInstance[] points = new DenseInstance[values.remaining() / dim];
        for (int i = 0; i < points.length; i++) {
            double[] point = new double[dim];
            values.get(point);
            points[i] = new DenseInstance(1.0, point);
        }

        ClusTree tree = null;
        long fastest = Long.MAX_VALUE;
        long began = System.nanoTime();
        for (int pass = 0; pass < 2 || System.nanoTime() - began < 3e9; pass++) {
            tree = new ClusTree();
            tree.horizonOption.setValue(Integer.parseInt(args[2]));
            tree.maxHeightOption.setValue(Integer.parseInt(args[3]));
            tree.prepareForUse();
            long start = System.nanoTime();
            for (DenseInstance point : points) {
                tree.trainOnInstanceImpl(point);
            }
            fastest = Math.min(fastest, System.nanoTime() - start);
        }

        try (var out = new DataOutputStream(new BufferedOutputStream(Files.newOutputStream(Path.of(args[4]))))) {
            for (Cluster cluster : tree.getMicroClusteringResult().getClustering()) {
                for (double value : cluster.getCenter()) {
                    out.writeDouble(value);
                }
            }
        }
        System.out.println(fastest / 1e9);
    }
}
