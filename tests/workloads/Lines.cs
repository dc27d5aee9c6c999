// For .NET and for Mono. Each line of input is a command, whose answer is the runtime's own account
// of each stack that called Note(): "METHOD@FILE:LINE METHOD@FILE:LINE ...;..." from the innermost.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Threading.Tasks;

namespace Orders {
    public class Service {
        const MethodImplOptions Apart = MethodImplOptions.NoInlining;
        static readonly HashSet<string> traces = new HashSet<string>();
        static long sum, spins;

        [MethodImpl(Apart)]
        static void Spin() {
            for (long i = 0; i < spins; i++) sum += i ^ (sum >> 3); // the hottest line
        }

        static string Describe(StackFrame frame) {
            string file = frame.GetFileName()?.Split('/', '\\').Last();
            return frame.GetMethod().Name + (file == null ? "" : $"@{file}:{frame.GetFileLineNumber()}");
        }

        static bool IsShown(StackFrame frame) {
            string space = frame.GetMethod().DeclaringType?.Namespace;
            return space == "Orders" || space == "Microsoft.FSharp.Core";
        }

        [MethodImpl(Apart)]
        static void Note() {
            if (spins > 0)
                traces.Add(string.Join(" ", new StackTrace(1, true).GetFrames().Where(IsShown).Select(Describe)));
            Spin();
            sum++;
        }

        [MethodImpl(Apart)]
        public Service() {
            Note();
            sum++;
        }

        int Total {
            [MethodImpl(Apart)]
            get { Note(); return 1; }
        }

        [MethodImpl(Apart)]
        public static long operator +(Service service, int more) => service.Total + more;

        [MethodImpl(Apart)]
        public static implicit operator long(Service service) { Note(); return sum; }

        class Page<T> {
            [MethodImpl(Apart)]
            public static void Turn(List<T> items) { Note(); sum++; }
        }

        [MethodImpl(Apart)]
        static void Hot(int rounds) {
            Note();
            for (int i = 0; i < rounds; i++)
                sum += i;

            Note();
            sum++;
        }

        [MethodImpl(Apart)]
        static void Close() { Note(); sum++; }

        [MethodImpl(Apart)]
        static void Guarded<T>(T[] items, ref int count) {
            try {
                foreach (var item in items)
                    if (count++ % 2 == 0)
                        Note();
                    else
                        Hot(1);
            } finally {
                Close(); // in a finally block
            }
        }

        [MethodImpl(Apart)]
        static void Hidden() {
            sum++;
#line hidden
            Note();
#line default
            sum++;
        }

        [MethodImpl(Apart)]
        static void Elsewhere() {
            Note(); // before the template
#line 70000 "Template.txt"
            Note();
#line 20 "Template.txt"
            Note();
#line default
            Note();
            sum++;
        }

        static IEnumerable<int> Items() {
            Note();
            yield return 1;
            Note();
        }

        static async Task LoadAsync() {
            Note();
            await Task.FromResult(0);
            Note();
        }

        [MethodImpl(Apart)]
        static void Load(int id) {
            Action plain = () => { Note(); sum++; };
            Action capturing = () => { Note(); sum += id; };
            plain();
            capturing();
#if !MCS
            [MethodImpl(Apart)]
            static void Check(string name) { Note(); sum++; }
            Check("");
#endif
            sum++;
        }

        [MethodImpl(Apart)]
        static void All(int rounds) {
            int count = 0;
            var service = new Service();
            sum += service + 1;
            sum += service;
            Page<int>.Turn(null);
            Hot(rounds);
            Guarded(new[] { "a", "b" }, ref count);
            Elsewhere();
            Hidden();
            foreach (int item in Items())
                sum += item;
            LoadAsync().Wait();
            Load(count);
            sum++;
        }

        // F#'s library is precompiled, and has its PDB inside. String.iter calls back from there.
        static void Precompiled(string path) {
            var library = Assembly.LoadFrom(path);
            var iterate = library.GetType("Microsoft.FSharp.Core.StringModule").GetMethod("Iterate");
            var convert = library.GetType("Microsoft.FSharp.Core.FuncConvert").GetMethods()
                .First(m => m.Name == "FromAction" && m.GetGenericArguments().Length == 1);
            Action<char> note = c => { Note(); sum++; };
            var function = convert.MakeGenericMethod(typeof(char)).Invoke(null, new object[] { note });
            iterate.Invoke(null, new object[] { function, new string('a', 20) });
        }

        static void Main() {
            Console.WriteLine("ready");
            for (string line; (line = Console.ReadLine()) != null;) {
                var words = line.Split(' ');
                traces.Clear();
                spins = words[0] == "warm" ? 0 : 3000000;
                if (words[0] == "precompiled")
                    Precompiled(words[1]);
                else if (words[0] == "warm")
                    for (int i = 0; i < 40; i++)
                        All(1);
                else
                    All(200000); // enough for Hot() to be replaced on the stack
                Console.WriteLine(string.Join(";", traces));
            }
        }
    }
}
