# Answers each line of input with the value of that expression.

# Julia's own library, on types for which it has no code yet.
function library(rounds)
    total = 0
    for round in 1:rounds
        pairs = [(Int16(i * 7919 % 30011), Float32(i % 97)) for i in 1:20000]
        sort!(pairs)
        sums = Dict{Int16,Float32}()
        for (key, value) in pairs
            sums[key] = get(sums, key, 0f0) + value
        end
        total += length(unique(pairs)) + length(sums)
    end
    total
end

@noinline function inner(n)
    x = UInt64(n)
    for _ in 1:n
        x = x * 6364136223846793005 + (x >> 7)
    end
    x
end
@noinline middle(n) = inner(n) + 1
@noinline outer(n) = middle(n) + 1

# New functions, each of which is compiled.
define(count) = sum(Base.invokelatest(@eval(x -> x * $i + 1), 2) for i in 1:count)

# What Julia's backtraces call the functions at these addresses.
names_at(addresses...) =
    join((last(StackTraces.lookup(Ptr{Cvoid}(a))).func for a in addresses), '\t')

println("ready")
for line in eachline(stdin)
    println(Core.eval(Main, Meta.parse(line)))
    flush(stdout)
end
