import java.io.IOException;
import java.util.Arrays;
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
import org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer;

/**
 * The jobs of ngram_tasks.py as MapReduce, with in-mapper combining and two map threads. THETA is 0.
 * Like the usual solution, it loses the n-grams between splits. Arguments: JOB INPUT OUTPUT_DIR [N].
 */
public class Ngrams {
  static Text spaced(String gram) {
    StringBuilder text = new StringBuilder();
    for (char initial : gram.toCharArray()) {
      text.append(text.isEmpty() ? "" : " ").append(initial);
    }
    return new Text(text.toString());
  }

  abstract static class Combining extends Mapper<LongWritable, Text, Text, LongWritable> {
    private final Map<String, long[]> counts = new HashMap<>();

    void count(String key) {
      counts.computeIfAbsent(key, absent -> new long[1])[0]++;
    }

    @Override
    protected void cleanup(Context context) throws IOException, InterruptedException {
      for (Map.Entry<String, long[]> entry : counts.entrySet()) {
        context.write(new Text(entry.getKey()), new LongWritable(entry.getValue()[0]));
      }
    }
  }

  public static class Words extends Combining {
    @Override
    protected void map(LongWritable offset, Text line, Context context) {
      StringTokenizer words = new StringTokenizer(line.toString());
      while (words.hasMoreTokens()) {
        count(words.nextToken());
      }
    }
  }

  public static class Lengths extends Mapper<LongWritable, Text, Text, LongWritable> {
    private long[] counts = new long[0];

    @Override
    protected void map(LongWritable offset, Text line, Context context) {
      StringTokenizer words = new StringTokenizer(line.toString());
      while (words.hasMoreTokens()) {
        int length = words.nextToken().length();
        if (length >= counts.length) {
          counts = Arrays.copyOf(counts, length + 1);
        }
        counts[length]++;
      }
    }

    @Override
    protected void cleanup(Context context) throws IOException, InterruptedException {
      for (int length = 0; length < counts.length; length++) {
        if (counts[length] > 0) {
          context.write(new Text(Integer.toString(length)), new LongWritable(counts[length]));
        }
      }
    }
  }

  public static class Initials extends Combining {
    private char[] last;
    private int letters = 0;

    @Override
    protected void setup(Context context) {
      last = new char[context.getConfiguration().getInt("n", 0)];
    }

    @Override
    protected void map(LongWritable offset, Text line, Context context) {
      StringTokenizer words = new StringTokenizer(line.toString());
      while (words.hasMoreTokens()) {
        char initial = words.nextToken().charAt(0);
        System.arraycopy(last, 1, last, 0, last.length - 1);
        last[last.length - 1] = initial;
        letters = initial < 128 && Character.isLetter(initial) ? letters + 1 : 0;
        if (letters >= last.length) {
          count(new String(last));
        }
      }
    }
  }

  public static class Spaced extends LongSumReducer<Text> {
    @Override
    public void reduce(Text key, Iterable<LongWritable> counts, Context context)
        throws IOException, InterruptedException {
      super.reduce(spaced(key.toString()), counts, context);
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
        context.write(spaced(entry.getKey()), new Text(share));
      }
      stripe.clear();
    }
  }

  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    conf.setInt("mapreduce.local.map.tasks.maximum", 2);
    conf.setInt("mapreduce.client.completion.pollinterval", 50);
    Path input = new Path(args[1]);
    long half = input.getFileSystem(conf).getFileStatus(input).getLen() / 2 + 1; // a split a thread
    conf.setLong("mapreduce.input.fileinputformat.split.minsize", half);
    conf.set("mapreduce.output.textoutputformat.separator", " ");
    conf.set("n", args.length > 3 ? args[3] : "0");
    Job job = Job.getInstance(conf, args[0]);
    job.setMapperClass(
        switch (args[0]) {
          case "wordcount" -> Words.class;
          case "lengths" -> Lengths.class;
          default -> Initials.class;
        });
    job.setReducerClass(
        switch (args[0]) {
          case "rf" -> Shares.class;
          case "count" -> Spaced.class;
          default -> LongSumReducer.class;
        });
    job.setMapOutputValueClass(LongWritable.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    FileOutputFormat.setOutputPath(job, new Path(args[2]));
    FileInputFormat.addInputPath(job, input);
    System.exit(job.waitForCompletion(false) ? 0 : 1);
  }
}
