// Runs one command for each line of its input, and answers with a line.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Shapes {
    class Outer<A> {
        public class Inner<B> {
            [MethodImpl(MethodImplOptions.NoInlining)]
            public static int Mix<C>(A a, List<B[]> b, ref C c) { return 1; }
        }
    }

    unsafe class Overloads {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public static int Take(sbyte a, ushort b, float c, UIntPtr d, decimal e) { return 1; }
        [MethodImpl(MethodImplOptions.NoInlining)]
        public static int Take(int[,,] a, byte** b, out string[][] c) { c = null; return 2; }
        public static int Deep<T>(int depth) where T : struct {
            return depth == 0 ? 0 : Deep<KeyValuePair<T, long>>(depth - 1);
        }
    }
}

public class Guest : MarshalByRefObject {
    public int OnlyInGuest() { return AppDomain.CurrentDomain.Id; }
}

class Warm {
    const MethodImplOptions Apart = MethodImplOptions.NoInlining;
    static long sum;
    static AppDomain domain;
    static Thread storm;
    static volatile bool calm;
    static List<Func<int>> made = new List<Func<int>>();

    [MethodImpl(Apart)]
    static void SpinHeavy(int rounds) {
        long x = sum;
        for (int i = 0; i < rounds; i++)
            x = x * 31 + i;
        sum = x;
    }

    [MethodImpl(Apart)]
    static void SpinLight(int rounds) {
        long x = sum;
        for (int i = 0; i < rounds; i++)
            x = x * 31 + i;
        sum = x;
    }

    [MethodImpl(Apart)] static void Heavy(int rounds) { SpinHeavy(3 * rounds); sum++; }

    // A handler makes Mono keep a frame pointer, which Heavy() does without.
    [MethodImpl(Apart)] static void Light(int rounds) { try { SpinLight(rounds); } finally { sum++; } }

    [MethodImpl(Apart)] static void Both(int rounds) { Heavy(rounds); Light(rounds); }

    static unsafe long CpuMilliseconds() {
        long* time = stackalloc long[2];
        clock_gettime(3 /* CLOCK_THREAD_CPUTIME_ID */, time);
        return time[0] * 1000 + time[1] / 1000000;
    }

    // The library's ForEach() stands between this and Both(), and may be precompiled.
    [MethodImpl(Apart)]
    static void Ratio(int milliseconds) {
        var rounds = Enumerable.Range(20000, 16).ToList();
        for (long end = CpuMilliseconds() + milliseconds; CpuMilliseconds() < end;)
            rounds.ForEach(Both);
    }

    static unsafe void RunShapes() {
        long wide = 0;
        string text = "";
        string[][] table;
        Shapes.Outer<int>.Inner<double>.Mix(0, null, ref wide);
        Shapes.Outer<char>.Inner<string>.Mix('c', null, ref text);
        Shapes.Overloads.Take(0, 0, 0, UIntPtr.Zero, 0);
        Shapes.Overloads.Take(null, null, out table);
        Shapes.Overloads.Deep<bool>(40);
    }

    static void Make(string name) {
        var method = new DynamicMethod(name, typeof(int), Type.EmptyTypes);
        var il = method.GetILGenerator();
        il.Emit(OpCodes.Ldc_I4_1);
        il.Emit(OpCodes.Ret);
        made.Add((Func<int>)method.CreateDelegate(typeof(Func<int>)));
        made[made.Count - 1]();
    }

    static void Compile(string[] words) {
        var driver = Assembly.LoadFrom(words[1]).GetType("Mono.CSharp.CompilerCallableEntryPoint");
        var arguments = new object[] { words.Skip(2).ToArray(), Console.Error };
        if (!(bool)driver.GetMethod("InvokeCompiler").Invoke(null, arguments))
            Environment.Exit(1);
    }

    [DllImport("libc")] static extern unsafe int clock_gettime(int clock, long* time);
    [DllImport("libc")] static extern int fflush(IntPtr stream);
    [DllImport("libc")] static extern IntPtr fdopen(int descriptor, string mode);
    [DllImport("__Internal")] static extern IntPtr mono_pmip(long address);
    [DllImport("__Internal")] static extern void mono_counters_enable(int sections);
    [DllImport("__Internal")] static extern void mono_counters_dump(int sections, IntPtr stream);

    ~Warm() { sum++; }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void RunHeld() { Held.Run(); }

    static void Main() {
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null;) {
            var words = line.Split(' ');
            switch (words[0]) {
            case "ratio": Ratio(int.Parse(words[1])); break;
            case "held": RunHeld(); break;
            case "shapes": RunShapes(); break;
            case "compile": Compile(words); break;
            case "make":
                for (int i = 0; i < int.Parse(words[2]); i++)
                    Make(words[1] + i);
                break;
            case "storm":
                storm = new Thread(() => { for (int i = 0; !calm; i++) Make("storm" + i); });
                storm.Start();
                break;
            case "calm": calm = true; storm.Join(); break;
            case "drop":
                made.Clear();
                new Warm(); // methods are freed only when the finalizer's thread has other work
                GC.Collect();
                GC.WaitForPendingFinalizers();
                break;
            case "enter":
                domain = AppDomain.CreateDomain("guest");
                ((Guest)domain.CreateInstanceAndUnwrap("Warm", "Guest")).OnlyInGuest();
                break;
            case "leave": AppDomain.Unload(domain); break;
            case "describe":
                Console.WriteLine(Marshal.PtrToStringAnsi(mono_pmip(long.Parse(words[1]))));
                break;
            case "counters":
                mono_counters_enable(-1);
                mono_counters_dump(1 << 8 /* JIT */, fdopen(1, "w"));
                break;
            }
            fflush(IntPtr.Zero); // Mono buffers its map
            Console.WriteLine("done");
        }
    }
}

// The interpreter runs this constructor in the middle of preparing Run().
class Held {
    static Held() {
        Console.WriteLine("holding");
        Console.ReadLine();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Run() {}
}
