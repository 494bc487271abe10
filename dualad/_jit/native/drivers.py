"""The native functions that go through a table. Each takes the address of a segment's first word.

`run` calls the kernels in turn. `repeat` does so until the integer whose address is in the word
before the segment is zero. `help` takes parts of a segment while there are any: the three words
before it are the next part, the finished ones, and their number. `share` helps, and then waits.
"""

DRIVERS = """
define i64 @run(ptr %start) nounwind {
entry:
  br label %test
test:
  %at = phi ptr [%start, %entry], [%next, %call]
  %kernel = load ptr, ptr %at
  %over = icmp eq ptr %kernel, null
  br i1 %over, label %end, label %call
call:
  %row = getelementptr i64, ptr %at, i64 1
  %next = call ptr %kernel(ptr %row)
  br label %test
end:
  ret i64 0
}

define i64 @repeat(ptr %start) nounwind {
entry:
  %word = getelementptr i64, ptr %start, i64 -1
  %flag = load ptr, ptr %word
  br label %again
again:
  call i64 @run(ptr %start)
  %value = load i64, ptr %flag
  %over = icmp eq i64 %value, 0
  br i1 %over, label %end, label %again
end:
  ret i64 0
}

define i64 @help(ptr %start) nounwind {
entry:
  %next = getelementptr i64, ptr %start, i64 -3
  %done = getelementptr i64, ptr %start, i64 -2
  %last = getelementptr i64, ptr %start, i64 -1
  %count = load i64, ptr %last
  br label %take
take:
  %part = atomicrmw add ptr %next, i64 1 seq_cst
  %over = icmp sge i64 %part, %count
  br i1 %over, label %end, label %work
work:
  %word = getelementptr i64, ptr %start, i64 %part
  %distance = load i64, ptr %word
  %rows = getelementptr i64, ptr %start, i64 %distance
  call i64 @run(ptr %rows)
  atomicrmw add ptr %done, i64 1 seq_cst
  br label %take
end:
  ret i64 %count
}

define i64 @share(ptr %start) nounwind {
entry:
  %next = getelementptr i64, ptr %start, i64 -3
  %done = getelementptr i64, ptr %start, i64 -2
  store atomic i64 0, ptr %done seq_cst, align 8
  store atomic i64 0, ptr %next seq_cst, align 8
  %count = call i64 @help(ptr %start)
  br label %wait
wait:
  %finished = load atomic i64, ptr %done seq_cst, align 8
  %over = icmp sge i64 %finished, %count
  br i1 %over, label %end, label %wait
end:
  ret i64 0
}
"""
