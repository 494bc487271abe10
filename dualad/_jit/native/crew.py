"""Threads that take parts of a program without the GIL. They serve one caller at a time.

Two kernels have rows that hold other rows. That of `tiles` has a count and a length, so many words
to run, and as many to add to those after each turn. That of `share` has the number of its parts,
its own length, and the distance to each part.

`claims` has three fields of 16 bits: the parts that the caller has taken from the front, those that
helpers have taken from the back, and the number of all. So each thread tends to meet its own data
again, and the caller never waits for a helper to start. A helper that finds no part for some
hundreds of microseconds sleeps until `ring` releases the bell.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import string
import threading

from dualad._jit.native import host
from dualad._jit.native.drivers import DRIVERS
from dualad._jit.native.instructions import pointer
from dualad._jit.native.threads import helper_count

_TEXT = string.Template("""
@claims = internal global i64 0, align 128
@row = internal global ptr null
@offers = internal global i64 0
@done = internal global i64 0, align 128
@busy = internal global i64 0, align 128
@asleep = internal global i64 0
@rung = internal global i64 0
@dismissed = internal global i64 0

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

define internal void @part(ptr %row, i64 %number) nounwind {
  %distances = getelementptr i64, ptr %row, i64 2
  %word = getelementptr i64, ptr %distances, i64 %number
  %distance = load i64, ptr %word
  %rows = getelementptr i64, ptr %row, i64 %distance
  call i64 @run(ptr %rows)
  ret void
}

define internal void @ring() nounwind {
  %asleep = load atomic i64, ptr @asleep seq_cst, align 8
  %none = icmp eq i64 %asleep, 0
  br i1 %none, label %end, label %try
try:
  %rung = atomicrmw xchg ptr @rung, i64 1 seq_cst
  %first = icmp eq i64 %rung, 0
  br i1 %first, label %release, label %end
release:
  call void $release(ptr $bell)
  br label %end
end:
  ret void
}

define internal void @take(i1 %helps) nounwind {
entry:
  %claim = select i1 %helps, i64 65536, i64 1
  br label %next
next:
  %old = atomicrmw add ptr @claims, i64 %claim seq_cst
  %fields = lshr i64 %old, 16
  %front = and i64 %old, 65535
  %back = and i64 %fields, 65535
  %count = lshr i64 %old, 32
  %left = sub i64 %count, %back
  %over = icmp sge i64 %front, %left
  br i1 %over, label %end, label %work
work:
  call void @ring()
  %last = sub i64 %left, 1
  %number = select i1 %helps, i64 %last, i64 %front
  %row = load atomic ptr, ptr @row seq_cst, align 8
  call void @part(ptr %row, i64 %number)
  atomicrmw add ptr @done, i64 1 seq_cst
  br label %next
end:
  ret void
}

; Whether the word comes to have a value, or to lose it, within some microseconds.
define internal i1 @turns(ptr %word, i64 %value, i1 %has) nounwind {
entry:
  br label %look
look:
  %looks = phi i64 [0, %entry], [%more, %again]
  %now = load atomic i64, ptr %word seq_cst, align 8
  %same = icmp eq i64 %now, %value
  %met = icmp eq i1 %same, %has
  br i1 %met, label %end, label %again
again:
  %more = add i64 %looks, 1
  %long = icmp eq i64 %more, 30000
  br i1 %long, label %rest, label %look
rest:
  $rest
  br label %end
end:
  ret i1 %met
}

define ptr @share(ptr %row) nounwind {
entry:
  %count = load i64, ptr %row
  %busy = atomicrmw xchg ptr @busy, i64 1 seq_cst
  %free = icmp eq i64 %busy, 0
  br i1 %free, label %offer, label %alone
alone:
  %number = phi i64 [0, %entry], [%more, %alone]
  call void @part(ptr %row, i64 %number)
  %more = add i64 %number, 1
  %all = icmp eq i64 %more, %count
  br i1 %all, label %end, label %alone
offer:
  store atomic ptr %row, ptr @row seq_cst, align 8
  store atomic i64 0, ptr @done seq_cst, align 8
  %claims = shl i64 %count, 32
  store atomic i64 %claims, ptr @claims seq_cst, align 8
  atomicrmw add ptr @offers, i64 1 seq_cst
  call void @take(i1 false)
  br label %wait
wait:
  %over = call i1 @turns(ptr @done, i64 %count, i1 true)
  br i1 %over, label %leave, label %wait
leave:
  call i64 @reset(ptr null)
  br label %end
end:
  %word = getelementptr i64, ptr %row, i64 1
  %length = load i64, ptr %word
  %next = getelementptr i64, ptr %row, i64 %length
  ret ptr %next
}

define i64 @reset(ptr %unused) nounwind {
  store atomic i64 0, ptr @claims seq_cst, align 8
  store atomic i64 0, ptr @busy seq_cst, align 8
  ret i64 0
}

define i64 @serve(ptr %unused) nounwind {
entry:
  br label %test
test:
  %seen = phi i64 [0, %entry], [%offer, %work], [%seen, %count], [%seen, %wake]
  %idle = phi i64 [0, %entry], [0, %work], [%more, %count], [0, %wake]
  %dismissed = load atomic i64, ptr @dismissed seq_cst, align 8
  %stays = icmp eq i64 %dismissed, 0
  br i1 %stays, label %look, label %end
look:
  %is_new = call i1 @turns(ptr @offers, i64 %seen, i1 false)
  br i1 %is_new, label %work, label %count
work:
  %offer = load atomic i64, ptr @offers seq_cst, align 8
  call void @take(i1 true)
  br label %test
count:
  %more = add i64 %idle, 1
  %is_tired = icmp eq i64 %more, 25
  br i1 %is_tired, label %lie, label %test
lie:
  atomicrmw add ptr @asleep, i64 1 seq_cst
  %meanwhile = load atomic i64, ptr @dismissed seq_cst, align 8
  %sleeps = icmp eq i64 %meanwhile, 0
  br i1 %sleeps, label %sleep, label %wake
sleep:
  call i32 $acquire(ptr $bell, i32 1)
  store atomic i64 0, ptr @rung seq_cst, align 8
  br label %wake
wake:
  atomicrmw sub ptr @asleep, i64 1 seq_cst
  br label %test
end:
  call void @ring()
  ret i64 0
}

define i64 @dismiss(ptr %whether) nounwind {
  store atomic ptr %whether, ptr @dismissed seq_cst, align 8
  call void @ring()
  ret i64 0
}
""")


class _Crew:
    """It lasts as long as the process, since tables hold the addresses of its code."""

    def __init__(self) -> None:
        self.threads: list[threading.Thread] | None = None
        self.lock = threading.RLock()

    @functools.cached_property
    def library(self) -> host.Library:
        allocate, acquire, release = (
            ctypes.cast(ctypes.pythonapi[f"PyThread_{verb}_lock"], ctypes.c_void_p).value or 0
            for verb in ("allocate", "acquire", "release")
        )
        bell = ctypes.PYFUNCTYPE(ctypes.c_void_p)(allocate)()
        ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(acquire)(bell, 1)
        rest = (address := host.scalar_math("sched_yield")) and f"call i32 {pointer(address)}()"
        words = {"bell": pointer(bell), "acquire": pointer(acquire), "release": pointer(release)}
        return host.Library([DRIVERS, _TEXT.substitute(words, rest=rest or "")])

    def address(self, kernel: str) -> int:
        with self.lock:
            return self.library.address(kernel)

    def start(self) -> None:
        with self.lock, contextlib.suppress(RuntimeError):  # the interpreter is shutting down
            if self.threads is None:
                self.library.entry("dismiss")(0)
                self.threads = []
                for _ in range(helper_count()):
                    serve = self.library.entry("serve")
                    thread = threading.Thread(None, serve, "dualad", (0,), daemon=True)
                    thread.start()
                    self.threads.append(thread)

    def before_fork(self) -> None:
        """No thread would survive it, and Python warns of those that are alive."""
        self.lock.acquire()
        for thread in self.threads or ():
            self.library.entry("dismiss")(1)
            thread.join()
        self.threads = None

    def in_child(self) -> None:
        self.lock = threading.RLock()
        if "library" in vars(self):
            self.library.entry("reset")(0)


crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=crew.before_fork,
        after_in_parent=lambda: crew.lock.release(),
        after_in_child=crew.in_child,
    )
