<?php
// Answers each line of its input, or under FPM each request, with the value of that expression.

// Parses and prints some of PHP-Parser's own source with PHP-Parser.
function library(int $rounds): int
{
    require_once 'PhpParser/autoload.php';
    $parser = (new PhpParser\ParserFactory())->create(PhpParser\ParserFactory::ONLY_PHP7);
    $size = 0;
    for ($i = 0; $i < $rounds; $i++) {
        foreach (['ParserAbstract', 'NodeTraverser', 'NameContext'] as $name) {
            $source = file_get_contents("PhpParser/$name.php", true);
            $traverser = new PhpParser\NodeTraverser();
            $traverser->addVisitor(new PhpParser\NodeVisitor\NameResolver());
            $tree = $traverser->traverse($parser->parse($source));
            $size += strlen((new PhpParser\PrettyPrinter\Standard())->prettyPrintFile($tree));
        }
    }
    return $size;
}

// Calls `work` until the process has used that much more CPU time.
function repeat(float $seconds, callable $work): int
{
    $used = fn() => getrusage()['ru_utime.tv_sec'] + getrusage()['ru_utime.tv_usec'] / 1e6;
    for ($end = $used() + $seconds; $used() < $end;) {
        $work();
    }
    return getmypid();
}

// Runs a loop in a function of this name. It needs a file, since opcache compiles nothing else.
function spin(string $name, float $seconds): int
{
    $path = "/tmp/private/$name.php";
    $loop = 'for ($i = $x = 0; $i < 1000000; $i++) { $x = ($x * 31 + $i) & 0xffff; } return $x;';
    if (!file_exists($path)) {
        file_put_contents($path, "<?php function $name() { $loop }");
    }
    require_once $path;
    return repeat($seconds, $name);
}

error_reporting(E_ALL & ~E_DEPRECATED);
if (PHP_SAPI !== 'cli') {
    echo eval("return {$_SERVER['ASK']};");
    return;
}
echo "ready\n";
while ($line = fgets(STDIN)) {
    echo eval("return $line;"), "\n";
}
