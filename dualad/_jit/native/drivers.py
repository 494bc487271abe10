"""The native functions that go through a table. Each takes the address of a segment's first word.

`run` calls the kernels in turn. `repeat` does so until the integer whose address is in the word
before the segment is zero.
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
"""
