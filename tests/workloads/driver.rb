# Answers each line of input with the value of that expression.
require "rdoc"
require "rexml/document"

# RDoc turns the comments of some of Ruby's own library into HTML, and REXML parses that.
def library(rounds)
  rounds.times.sum do
    %w[optparse net/http].sum do |name|
      source = File.read($LOAD_PATH.resolve_feature_path(name).last)
      comments = source.scan(/^ *# ?(.*\n)/).join[0, 20_000]
      markup = RDoc::Markdown.parse(comments[0, 4000])
      html = RDoc::Markup::Parser.parse(comments).then do |document|
        [markup, document].map { |part| part.accept(RDoc::Markup::ToRdoc.new) }.join
      end
      lines = html.lines.map { |line| "<p n='#{line.size}'>#{REXML::Text.normalize(line)}</p>" }
      REXML::Document.new("<a>#{lines.join.delete("\b")}</a>").root.elements.size
    end
  end
end

# The same for so many seconds of CPU, which give enough samples on any machine.
def library_for(seconds)
  deadline = Process.times.utime + seconds
  library(1) until Process.times.utime > deadline
  0
end

def inner(x)
  { x => x }.size + (x * 31 + 7) % 1009
end

# The block is called from C, and so has a frame of its own above this method's.
def outer(rounds)
  total = 0
  rounds.times { total += Array.new(500) { |i| inner(i) }.size }
  total
end

# New methods, each of which is compiled and then left to the collector.
def define(prefix, count, calls)
  count.times.sum do |n|
    holder = Class.new
    steps = (1..20).map { |k| "x = (x * #{k + n} + 1) % 1009 if x.odd? || x > #{k}" }.join("\n")
    holder.class_eval("def #{prefix}#{n}(x)\n#{steps}\nx\nend", "#{prefix}.rb", n + 1)
    (1..calls).map(&holder.new.method("#{prefix}#{n}")).size
  end
end

def become_child
  child = fork
  return Process.pid unless child

  Process.wait(child)
  exit
end

$stdout.sync = true
puts "ready"
while (line = $stdin.gets)
  puts eval(line)
end
