import java.io.IOException;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.StringTokenizer;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;

/**
 * rf with N = 3 and THETA = 0 as MapReduce, with in-mapper combining and two map threads. Like the
 * usual solution, it loses the n-grams between splits. Arguments: OUTPUT_DIR INPUT.
 */
public class RelativeFrequency {
  static final int N = 3;

  public static class Initials extends Mapper<LongWritable, Text, Text, LongWritable> {
    private final Map<String, long[]> counts = new HashMap<>();
    private final char[] last = new char[N];
    private int letters = 0;

    @Override
    protected void map(LongWritable offset, Text line, Context context) {
      StringTokenizer words = new StringTokenizer(line.toString());
      while (words.hasMoreTokens()) {
        char initial = words.nextToken().charAt(0);
        System.arraycopy(last, 1, last, 0, N - 1);
        last[N - 1] = initial;
        letters = initial < 128 && Character.isLetter(initial) ? letters + 1 : 0;
        if (letters >= N) {
          counts.computeIfAbsent(new String(last), gram -> new long[1])[0]++;
        }
      }
    }

    @Override
    protected void cleanup(Context context) throws IOException, InterruptedException {
      for (Map.Entry<String, long[]> entry : counts.entrySet()) {
        context.write(new Text(entry.getKey()), new LongWritable(entry.getValue()[0]));
      }
    }
  }

  /** Keys come sorted, so those with one first initial come together. */
  public static class Shares extends Reducer<Text, LongWritable, Text, Text> {
    private final TreeMap<String, Long> stripe = new TreeMap<>();

    @Override
    protected void reduce(Text key, Iterable<LongWritable> counts, Context context)
        throws IOException, InterruptedException {
      String gram = key.toString();
      if (!stripe.isEmpty() && stripe.firstKey().charAt(0) != gram.charAt(0)) {
        cleanup(context);
      }
      for (LongWritable count : counts) {
        stripe.merge(gram, count.get(), Long::sum);
      }
    }

    @Override
    protected void cleanup(Context context) throws IOException, InterruptedException {
      double total = stripe.values().stream().mapToLong(Long::longValue).sum();
      for (Map.Entry<String, Long> entry : stripe.entrySet()) {
        String share = String.format(Locale.ROOT, "%.8f", entry.getValue() / total);
        context.write(new Text(String.join(" ", entry.getKey().split(""))), new Text(share));
      }
      stripe.clear();
    }
  }

  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.setInt("mapreduce.local.map.tasks.maximum", 2);
    conf.setInt("mapreduce.client.completion.pollinterval", 50);
    conf.setLong("mapreduce.input.fileinputformat.split.minsize", 128L << 20);
    conf.set("mapreduce.output.textoutputformat.separator", " ");
    Job job = Job.getInstance(conf, "rf");
    job.setMapperClass(Initials.class);
    job.setReducerClass(Shares.class);
    job.setMapOutputValueClass(LongWritable.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    FileOutputFormat.setOutputPath(job, new Path(args[0]));
    FileInputFormat.addInputPath(job, new Path(args[1]));
    System.exit(job.waitForCompletion(false) ? 0 : 1);
  }
}
