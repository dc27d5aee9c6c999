; For lli: prints a line, and for each byte of input spends CPU time at 3:1 and then prints
; where each of its functions begins.
declare i32 @getchar()
declare i64 @write(i32, ptr, i64)
declare i32 @dprintf(i32, ptr, ...)
declare i64 @clock()

@line = constant [3 x i8] c"ok\0A"
@starts = constant [36 x i8] c"heavy=%p light=%p spend=%p main=%p\0A\00"

define void @heavy() noinline {
entry:
  br label %loop
loop:
  %i = phi i64 [500000, %entry], [%next, %loop]
  call void asm sideeffect "", ""()
  %next = sub i64 %i, 1
  %done = icmp eq i64 %next, 0
  br i1 %done, label %end, label %loop
end:
  ret void
}

define void @light() noinline {
entry:
  br label %loop
loop:
  %i = phi i64 [500000, %entry], [%next, %loop]
  call void asm sideeffect "", ""()
  %next = sub i64 %i, 1
  %done = icmp eq i64 %next, 0
  br i1 %done, label %end, label %loop
end:
  ret void
}

define void @spend(ptr %function, i64 %microseconds) noinline {
entry:
  %start = call i64 @clock()
  br label %loop
loop:
  call void %function()
  %now = call i64 @clock()
  %spent = sub i64 %now, %start
  %more = icmp slt i64 %spent, %microseconds
  br i1 %more, label %loop, label %end
end:
  ret void
}

define i32 @main() {
entry:
  call i64 @write(i32 1, ptr @line, i64 3)
  br label %ask
ask:
  %byte = call i32 @getchar()
  %over = icmp slt i32 %byte, 0
  br i1 %over, label %end, label %work
work:
  call void @spend(ptr @heavy, i64 450000)
  call void @spend(ptr @light, i64 150000)
  call i32 (i32, ptr, ...) @dprintf(i32 1, ptr @starts, ptr @heavy, ptr @light, ptr @spend, ptr @main)
  br label %ask
end:
  ret i32 0
}
