// Runs one command for each line of input, and answers with one line.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;

namespace Work;

public class Outer<T>
{
    public struct Inner<U>
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public static unsafe V Odd<V>(T t, ref U u, V[][] v, int[,] grid, in nint size,
                                      delegate*<int, void> call, List<KeyValuePair<T, byte>> list,
                                      Environment.SpecialFolder folder) => default;
    }
}

public static class Managed
{
    [DllImport("libc", SetLastError = true)]
    static extern int access(string path, int mode);
    [DllImport("libc")]
    static extern void _exit(int status);

    static readonly HashSet<string> frames = new();
    static readonly List<object> kept = new();

    // The runtime's own idea of where its callers are: token, native offset and IL offset.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Note(bool wanted)
    {
        if (wanted)
            foreach (var frame in new StackTrace(1).GetFrames())
                frames.Add($"{frame.GetMethod().Name},{frame.GetNativeOffset()},{frame.GetILOffset()}");
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Hot(int rounds, bool note)
    {
        long sum = 0;
        Note(note);
        for (int i = 0; i < rounds; i++)
            sum += i ^ (sum >> 3);
        Note(note);
        return sum;
    }

    static string Tiers()
    {
        Hot(200_000, true);
        for (int i = 0; i < 100; i++)
            Hot(10, i == 0);
        new Lazy<int>(() => { Note(true); return 0; }).Value.ToString();
        return string.Join(" ", frames);
    }

    // A loop with stackalloc cannot be replaced on stack, so the JIT optimizes it at once.
    static int Sum(int count)
    {
        Span<int> numbers = stackalloc int[count];
        for (int i = 1; i < count; i++)
            numbers[i] = numbers[i - 1];
        return numbers[count - 1];
    }

    // The same holds for each instance of this.
    public static int StormSum<A, B>(int count)
    {
        Span<int> numbers = stackalloc int[count];
        for (int i = 1; i < count; i++)
            numbers[i] = numbers[i - 1];
        return numbers[count - 1];
    }

    static Thread storm;
    static volatile bool calm;

    // Has a thread compile new instances of StormSum() until Calm().
    static string Storm()
    {
        var types = typeof(object).Assembly.GetTypes().Where(t => t.IsEnum && !t.IsGenericType).ToArray();
        var pairs = types.SelectMany(a => types.Select(b => new[] { a, b }));
        storm = new Thread(() => {
            foreach (var pair in pairs.TakeWhile(_ => !calm))
                typeof(Managed).GetMethod("StormSum").MakeGenericMethod(pair).Invoke(null, new object[] { 3 });
        });
        storm.Start();
        return "done";
    }

    static string Calm()
    {
        calm = true;
        storm.Join();
        return "done";
    }

    [MethodImpl(MethodImplOptions.NoOptimization)]
    static int Plain() => 0;

    static unsafe string Shapes()
    {
        (int, string) pair = default;
        double real = 0;
        Outer<long>.Inner<(int, string)>.Odd<byte>(0, ref pair, null, null, 0, null, null, 0);
        Outer<string>.Inner<double>.Odd<object>(null, ref real, null, null, 0, null, null, 0);
        new List<int[,][]> { null }.Sort();
        var method = new DynamicMethod("typed", typeof(Version),
            new[] { typeof(List<int>), typeof(DateTime).MakeByRefType(), typeof(Uri[]) }, typeof(Managed));
        var il = method.GetILGenerator();
        il.Emit(OpCodes.Ldnull);
        il.Emit(OpCodes.Ret);
        kept.Add(method);
        method.Invoke(null, new object[3]);
        return (access("/", 0) + Sum(3) + Plain()).ToString();
    }

    // Answers with the CLOCK_MONOTONIC times between which each ran.
    static string Dynamics(int count, long rounds)
    {
        var times = new List<string>();
        for (int i = 0; i < count; i++) {
            var method = new DynamicMethod($"brief_{i}", typeof(long), new[] { typeof(long) });
            var il = method.GetILGenerator();
            var top = il.DefineLabel();
            il.MarkLabel(top);
            il.Emit(OpCodes.Ldarg_0);
            il.Emit(OpCodes.Ldc_I8, 1L);
            il.Emit(OpCodes.Sub);
            il.Emit(OpCodes.Dup);
            il.Emit(OpCodes.Starg_S, (byte)0);
            il.Emit(OpCodes.Brtrue, top);
            il.Emit(OpCodes.Ldarg_0);
            il.Emit(OpCodes.Ret);
            var spin = method.CreateDelegate<Func<long, long>>();
            long began = Stopwatch.GetTimestamp();
            spin(rounds);
            times.Add($"{began},{Stopwatch.GetTimestamp()}");
            if (i % 100 == 99)
                Collect();
        }
        return string.Join(" ", times);
    }

    static void Collect()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference RunPlugin(string how, string path, bool keep)
    {
        var context = new AssemblyLoadContext(null, isCollectible: true);
        var assembly = how == "bytes" ? context.LoadFromStream(new MemoryStream(File.ReadAllBytes(path)))
                                      : context.LoadFromAssemblyPath(path);
        assembly.EntryPoint.Invoke(null, null);
        if (keep)
            kept.Add(context);
        else
            context.Unload();
        return new WeakReference(context, trackResurrection: true);
    }

    static string Plugin(string how, string path, bool keep)
    {
        for (var context = RunPlugin(how, path, keep); !keep && context.IsAlive;)
            Collect();
        return "done";
    }

    // The SDK's C# compiler, in this process so that it stays to be looked at.
    static string Compile(string[] words)
    {
        string directory = Path.GetDirectoryName(words[1]);
        AssemblyLoadContext.Default.Resolving += (context, name) =>
            File.Exists($"{directory}/{name.Name}.dll") ? context.LoadFromAssemblyPath($"{directory}/{name.Name}.dll") : null;
        var compiler = AssemblyLoadContext.Default.LoadFromAssemblyPath(words[1]);
        return compiler.EntryPoint.Invoke(null, new object[] { words[2..] }).ToString();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static string NeedsMissing() => Missing.Value.ToString();

    static string Throws()
    {
        try {
            return NeedsMissing();
        } catch (FileNotFoundException error) {
            return error.GetType().Name;
        }
    }

    public static void Main()
    {
        Console.WriteLine("ready");
        while (Console.ReadLine()?.Split(' ') is string[] words) {
            if (words[0] == "exit")
                _exit(0);
            Console.WriteLine(words[0] switch {
                "tiers" => Tiers(),
                "shapes" => Shapes(),
                "dynamics" => Dynamics(int.Parse(words[1]), long.Parse(words[2])),
                "plugin" => Plugin(words[1], words[2], keep: words.Contains("keep")),
                "compile" => Compile(words),
                "storm" => Storm(),
                "calm" => Calm(),
                "throws" => Throws(),
                _ => "what?",
            });
        }
    }
}
