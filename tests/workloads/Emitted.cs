// Makes code at run time, and lets go of it. Runs one command for each line of input.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Text.RegularExpressions;
using System.Threading.Tasks;
using System.Xml.Serialization;

public class Order
{
    public int Number;
    public List<string> Items = new() { "tea" };
}

public interface IShop
{
    Order Find(int number, Dictionary<string, Order[]> among);
}

public class Forwarder : DispatchProxy
{
    protected override object Invoke(MethodInfo method, object[] arguments) => new Order();
}

public static class Emitted
{
    const MethodAttributes Static = MethodAttributes.Public | MethodAttributes.Static;

    [DllImport("libc")]
    static extern void _exit(int status);

    static readonly Dictionary<string, object> kept = new();
    static readonly Lazy<ModuleBuilder> growing = new(() => NewModule("Growing", AssemblyBuilderAccess.Run));

    static ModuleBuilder NewModule(string name, AssemblyBuilderAccess access) =>
        AssemblyBuilder.DefineDynamicAssembly(new AssemblyName(name), access).DefineDynamicModule(name);

    static MethodBuilder Define(TypeBuilder type, string name, params Type[] parameters)
    {
        var method = type.DefineMethod(name, Static, typeof(void), parameters);
        method.GetILGenerator().Emit(OpCodes.Ret);
        return method;
    }

    static void CallAll(Type type)
    {
        foreach (var method in type.GetMethods(BindingFlags.Public | BindingFlags.Static))
            method.Invoke(null, new object[method.GetParameters().Length]);
    }

    static DynamicMethod CallDynamic(string name, params Type[] parameters)
    {
        var method = new DynamicMethod(name, typeof(void), parameters);
        method.GetILGenerator().Emit(OpCodes.Ret);
        method.Invoke(null, new object[parameters.Length]);
        return method;
    }

    // The framework's own users of Reflection.Emit.
    static void UseLibraries()
    {
        var serializer = new XmlSerializer(typeof(Order));
        var text = new StringWriter();
        serializer.Serialize(text, new Order());
        serializer.Deserialize(new StringReader(text.ToString()));
        DispatchProxy.Create<IShop, Forwarder>().Find(1, null);
        kept["regex"] = new Regex("(a|b)+c", RegexOptions.Compiled).Match("abc");
    }

    static Type MakeShapes(string tag, AssemblyBuilderAccess access)
    {
        var module = NewModule($"Made{tag}", access);
        var outer = module.DefineType($"Space.Outer{tag}", TypeAttributes.Public);
        var inner = outer.DefineNestedType("In,nér", TypeAttributes.NestedPublic | TypeAttributes.Sealed, typeof(ValueType));
        var generic = module.DefineType($"Space.Box{tag}`1", TypeAttributes.Public);
        var late = module.DefineType($"Late{tag}", TypeAttributes.Public);

        // In turns, so that no type's methods are one run of rows.
        Define(outer, "First", inner, typeof(Environment.SpecialFolder), typeof(List<Order>));
        var slow = Define(late, "Slow");
        Define(inner, "Within", outer.MakeArrayType(), typeof(int[,]));
        Define(generic, "Hold", generic.DefineGenericParameters("T")[0]);
        Define(outer, "Second", typeof(string).MakeByRefType());
        Define(late, "Eager").SetImplementationFlags(MethodImplAttributes.AggressiveOptimization);
        Define(late, "Last");
        Type made = outer.CreateType(), value = inner.CreateType();
        CallAll(made);
        CallAll(value);
        CallAll(generic.CreateType().MakeGenericType(value));
        Activator.CreateInstance(typeof(List<>).MakeGenericType(value));
        kept[$"dynamic{tag}"] = CallDynamic($"Takes{tag}", made, value);

        module.DefineGlobalMethod("Global", Static, typeof(void), null).GetILGenerator().Emit(OpCodes.Ret);
        module.CreateGlobalFunctions();
        module.GetMethod("Global").Invoke(null, null);

        // This changes a row that was there when the others ran.
        slow.SetImplementationFlags(MethodImplAttributes.NoOptimization);
        Define(late, "OfFinished", made, value);
        CallAll(late.CreateType());
        return made;
    }

    // Threads add types to one module, as a library of proxies does, and each runs at once.
    static void Grow(string tag, int types, int idle) => Parallel.For(0, types, new() { MaxDegreeOfParallelism = 4 }, i => {
        var type = growing.Value.DefineType($"Proxies.Of{tag}{i}.Proxy{i}", TypeAttributes.Public);
        for (int j = 0; j < idle; j++)
            Define(type, $"Idle_{tag}_{i}_{j}_{new string('x', 200)}");
        Define(type, $"Call{tag}{i}", type);
        type.CreateType().GetMethod($"Call{tag}{i}").CreateDelegate<Action>(null)();
    });

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference Forget(string tag)
    {
        kept.Remove($"dynamic{tag}");
        kept.Remove(tag, out var held);
        (held as AssemblyLoadContext)?.Unload();
        return new WeakReference(held, trackResurrection: true);
    }

    static void Collect()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    // The runtime frees code a few collections after the last reference to it has gone.
    static void Drop(string tag)
    {
        for (var held = Forget(tag); held.IsAlive;)
            Collect();
        for (int i = 0; i < 8; i++)
            Collect();
    }

    static AssemblyLoadContext RunPlugin(string path)
    {
        var context = new AssemblyLoadContext(null, isCollectible: true);
        context.LoadFromAssemblyPath(path).EntryPoint.Invoke(null, null);
        return context;
    }

    // Calls a method of a copy of System.Collections.Specialized.
    static void MakeMask(string path) =>
        new AssemblyLoadContext(null).LoadFromAssemblyPath(path).GetType("System.Collections.Specialized.BitVector32")
            .GetMethod("CreateMask", new[] { typeof(int) }).Invoke(null, new object[] { 1 });

    // Enough code for several heaps.
    static Type MakeLarge(string tag)
    {
        var type = NewModule($"Made{tag}", AssemblyBuilderAccess.RunAndCollect).DefineType($"Large{tag}");
        for (int i = 0; i < 40; i++) {
            var il = type.DefineMethod($"Long{i}", Static).GetILGenerator();
            for (int j = 0; j < 1000; j++)
                il.Emit(OpCodes.Call, typeof(Emitted).GetMethod(nameof(Nothing)));
            il.Emit(OpCodes.Ret);
        }
        var made = type.CreateType();
        CallAll(made);
        return made;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Nothing() {}

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Run(string[] words)
    {
        switch (words[0]) {
        case "libraries": UseLibraries(); break;
        case "shapes": kept[words[1]] = MakeShapes(words[1], Enum.Parse<AssemblyBuilderAccess>(words[2])); break;
        case "grow": Grow(words[1], int.Parse(words[2]), int.Parse(words[3])); break;
        case "dynamics": kept[words[1]] = Enumerable.Range(0, 50).Select(i => CallDynamic($"{words[1]}_{i}")).ToList(); break;
        case "plugin": kept[words[1]] = RunPlugin(words[2]); break;
        case "large": kept[words[1]] = MakeLarge(words[1]); break;
        case "masks": MakeMask(words[1]); break;
        case "drop": Drop(words[1]); break;
        case "exit": _exit(0); break;
        default: throw new ArgumentException(words[0]);
        }
    }

    public static void Main()
    {
        Console.WriteLine("ready");
        while (Console.ReadLine()?.Split(' ') is string[] words) {
            Run(words);
            Console.WriteLine("done");
        }
    }
}
