"""The native functions that go through a table.

`run` calls the kernels of a segment in turn. `repeat` does so until the integer whose address is in
the word before the segment is zero.

Two more are kernels, whose rows hold other rows. That of `tiles` has a count and a length, so many
words to run, and as many to add to those after each turn. That of `share` has the distance to its
segment's first word, two counters, the number of parts, its own length, and the distance to each
part. It puts its address in the word before the segment, where `help` waits for work until it finds
a 1. The caller takes parts from the front and helpers from the back, so that data stay in a cache.
"""

import string

from dualad._jit.native import host
from dualad._jit.native.instructions import pointer

_DRIVERS = """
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

_FOR_TEAMS = string.Template("""
define ptr @tiles(ptr %row) nounwind {
entry:
  %count = load i64, ptr %row
  %second = getelementptr i64, ptr %row, i64 1
  %length = load i64, ptr %second
  %rows = getelementptr i64, ptr %row, i64 2
  %moves = getelementptr i64, ptr %rows, i64 %length
  %back = sub i64 1, %count
  br label %turn
turn:
  %done = phi i64 [1, %entry], [%more, %moved]
  call i64 @run(ptr %rows)
  %over = icmp eq i64 %done, %count
  %times = select i1 %over, i64 %back, i64 1
  br label %move
move:
  %i = phi i64 [0, %turn], [%j, %move]
  %from = getelementptr i64, ptr %moves, i64 %i
  %to = getelementptr i64, ptr %rows, i64 %i
  %step = load i64, ptr %from
  %old = load i64, ptr %to
  %shift = mul i64 %step, %times
  %new = add i64 %old, %shift
  store i64 %new, ptr %to
  %j = add i64 %i, 1
  %all = icmp eq i64 %j, %length
  br i1 %all, label %moved, label %move
moved:
  %more = add i64 %done, 1
  br i1 %over, label %end, label %turn
end:
  %next = getelementptr i64, ptr %moves, i64 %length
  ret ptr %next
}

define internal i64 @take(ptr %row, i1 %helps) nounwind {
entry:
  %claims = getelementptr i64, ptr %row, i64 1
  %done = getelementptr i64, ptr %row, i64 2
  %word = getelementptr i64, ptr %row, i64 3
  %count = load i64, ptr %word
  %claim = select i1 %helps, i64 4294967296, i64 1
  br label %next
next:
  %old = atomicrmw add ptr %claims, i64 %claim seq_cst
  %front = and i64 %old, 4294967295
  %back = lshr i64 %old, 32
  %left = sub i64 %count, %back
  %over = icmp sge i64 %front, %left
  br i1 %over, label %end, label %work
work:
  %last = sub i64 %left, 1
  %part = select i1 %helps, i64 %last, i64 %front
  %entries = getelementptr i64, ptr %row, i64 5
  %own = getelementptr i64, ptr %entries, i64 %part
  %distance = load i64, ptr %own
  %rows = getelementptr i64, ptr %row, i64 %distance
  call i64 @run(ptr %rows)
  atomicrmw add ptr %done, i64 1 seq_cst
  br label %next
end:
  ret i64 %count
}

define internal i64 @changed(ptr %word, i64 %old) nounwind {
entry:
  br label %look
look:
  %looks = phi i64 [0, %entry], [%more, %count], [0, %rest]
  %now = load atomic i64, ptr %word seq_cst, align 8
  %same = icmp eq i64 %now, %old
  br i1 %same, label %count, label %end
count:
  %more = add i64 %looks, 1
  %long = icmp eq i64 %more, 30000
  br i1 %long, label %rest, label %look
rest:
  $rest
  br label %look
end:
  ret i64 %now
}

define ptr @share(ptr %row) nounwind {
entry:
  %claims = getelementptr i64, ptr %row, i64 1
  %done = getelementptr i64, ptr %row, i64 2
  store atomic i64 0, ptr %done seq_cst, align 8
  store atomic i64 0, ptr %claims seq_cst, align 8
  %distance = load i64, ptr %row
  %start = getelementptr i64, ptr %row, i64 %distance
  %post = getelementptr i64, ptr %start, i64 -1
  store atomic ptr %row, ptr %post seq_cst, align 8
  %count = call i64 @take(ptr %row, i1 false)
  br label %wait
wait:
  %seen = phi i64 [0, %entry], [%finished, %wait]
  %finished = call i64 @changed(ptr %done, i64 %seen)
  %over = icmp sge i64 %finished, %count
  br i1 %over, label %end, label %wait
end:
  %word = getelementptr i64, ptr %row, i64 4
  %length = load i64, ptr %word
  %next = getelementptr i64, ptr %row, i64 %length
  ret ptr %next
}

define i64 @help(ptr %start) nounwind {
entry:
  %post = getelementptr i64, ptr %start, i64 -1
  br label %wait
wait:
  %seen = phi i64 [0, %entry], [%news, %work], [0, %wait]
  %news = call i64 @changed(ptr %post, i64 %seen)
  switch i64 %news, label %work [i64 0, label %wait i64 1, label %end]
work:
  %row = inttoptr i64 %news to ptr
  call i64 @take(ptr %row, i1 true)
  br label %wait
end:
  ret i64 0
}
""")


def drivers(for_teams: bool) -> str:
    """A thread that waits long lets others have its core, where the system can do that."""
    rest = (address := host.scalar_math("sched_yield")) and f"call i32 {pointer(address)}()"
    return _DRIVERS + _FOR_TEAMS.substitute(rest=rest or "") * for_teams
