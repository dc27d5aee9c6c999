import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.*;
import java.util.stream.Collectors;
import javax.tools.*;

/**
 * Spends time in spin() under many callers, and says which by the JVM's own stack traces. A line of
 * input is "calls ROUNDS" or "javac FILE", and then the microseconds for each spin().
 */
public class Traced {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static final Set<String> traces = new HashSet<>();
    static long microseconds, state = 1;

    static void spin() {
        if (microseconds == 0)
            return;
        traces.add(Arrays.stream(new Throwable().getStackTrace()).skip(1)
            .map(f -> f.getMethodName() + "@" + f.getFileName() + ":" + f.getLineNumber())
            .collect(Collectors.joining(" ")));
        long end = THREADS.getCurrentThreadCpuTime() + microseconds * 1000;
        while (THREADS.getCurrentThreadCpuTime() < end)
            for (int i = 0; i < 8; i++) // so that reading the clock takes a small share
                state = work(state);
    }

    static long work(long x) {
        for (int i = 0; i < 2000; i++)
            x = mix(x);
        return x;
    }

    static long mix(long x) {
        return (((x ^ x >>> 7) * 31 ^ x >>> 11) * 33 ^ x >>> 13) * 35; // the hottest line
    }

    static void inner() {
        spin();
        spin();
    }

    static void middle(int n) {
        if (n % 2 == 0)
            inner();
        else
            spin();
    }

    static void outer(int n) {
        middle(n);





        // So far down that the table of lines needs its long form.


        middle(n + 1);
    }

    static void javac(String file) {
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        StandardJavaFileManager standard = compiler.getStandardFileManager(null, null, null);
        JavaFileManager files = new ForwardingJavaFileManager<JavaFileManager>(standard) {
            public Iterable<JavaFileObject> list(
                Location location, String name, Set<JavaFileObject.Kind> kinds, boolean recurse)
                throws IOException {
                spin();
                return super.list(location, name, kinds, recurse);
            }
        };
        compiler.getTask(null, files, null, Arrays.asList("-proc:none"), null,
            standard.getJavaFileObjects(file)).call();
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; traces.clear()) {
            String[] words = line.split(" ");
            microseconds = Long.parseLong(words[2]);
            if (words[0].equals("javac"))
                javac(words[1]);
            else
                for (int i = Integer.parseInt(words[1]); i > 0; i--)
                    outer(i);
            System.out.println(String.join(";", traces));
        }
    }
}
