/* Names that the end-to-end tests' own program does not have. Most are from the C# compiler's. */
#include "runtimes/coreclr/title.h"
#include "tests/unit/unit.h"

static void assert_title(const char *expected, const char *function)
{
    AUTO_BUFFER struct buffer title = {};

    coreclr_spell_title(function, &title);
    buffer_add(&title, "", 1);
    assert_string_equal(title.data, expected);
}

TEST(a_title_gives_each_generic_argument_to_its_own_class)
{
    assert_title(
        "Work.Outer<T1>.Inner<double>.Odd(T1, ref double, U[][], int[,], delegate*<int, void>)",
        "!!0 [Managed] Work.Outer`1+Inner`1[System.__Canon,System.Double]::Odd(!0,!1&,"
        "!!0[][],int32[0...,0...],method void *(int32))");
    assert_title("A.F(int[][,])", "void [M] A::F(int32[0...,0...][])");
}

TEST(a_title_tells_conversions_apart_by_their_result)
{
    assert_title("N.Kind.explicit operator int(Kind)",
                 "int32 [M] N.Kind::op_Explicit(valuetype N.Kind)");
    assert_title("N.Kind.explicit operator checked Other(Kind)",
                 "valuetype N.Other [M] N.Kind::op_CheckedExplicit(valuetype N.Kind)");
}

TEST(a_title_takes_only_accessors_for_accessors)
{
    assert_title("A.N.IList.Item.set(int, object)",
                 "instance void [M] A::N.IList.set_Item(int32,object)");
    assert_title("System.Console.Out.get.EnsureInitialized#26.0()",
                 "void [M] System.Console::<get_Out>g__EnsureInitialized|26_0()");
    assert_title("get_Set.add_item(get_Set)", "void [M] get_Set::add_item(class get_Set)");
}

TEST(a_title_leaves_out_the_addresses_in_a_dynamic_methods_signature)
{
    assert_title("dynamicClass.Scan(RegexRunner, ReadOnlySpan<char>, int[])",
                 "void [M] dynamicClass::Scan(N.RegexRunner /* MT: 0x7f0643f88480 */,"
                 "System.ReadOnlySpan`1 /* MT: 0x7f0640c8e878 */<char>,"
                 "System.Int32 /* MT: 0x7f0640c8e000 */[])");
}

TEST(what_is_no_method_or_is_damaged_gets_no_title)
{
    assert_title("", "stub ReportStubBlock<FixupPrecode>");
    assert_title("", "[Assembly] 0x06000012");
    assert_title("", "void [M] A::F(class B`1<int32)");
}
