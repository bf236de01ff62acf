"""The native scheduler, which hands out workgroups and hears of faults and signals.

All kernels share it. The caller works too, in worker slot 0. It offers the job to a helper thread
in each other slot, and takes back an offer that is still open when the work runs out. A kernel
calls `pause` every so many steps, which is how it learns that it must stop. Locks are Python's own,
which every system has.
"""

from __future__ import annotations

import enum
import re

from sim.engines.abi import Control, Fault, Report
from sim.engines.llvm import host


class Job(enum.IntEnum):
    """The words that a run's workers share. The slots follow them."""

    NEXT_GROUP = 0  # on cache lines of its own
    # The caller fills these in.
    KERNEL = 16
    WORKERS = 17
    CONTROL_STRIDE = 18  # bytes from one worker's control words to the next's, or 0
    SCRATCH = 19
    SCRATCH_STRIDE = 20
    HEEDS_SIGNALS = 21  # only Python's main thread runs their handlers
    KEEPS_ORDER = 22  # after a fault, earlier workgroups go on, as one of them may fail too
    # These are the scheduler's.
    LAST_WANTED = 23  # chunks that start after this workgroup are abandoned
    THREAD_STATE = 24  # the caller's, while it is without the GIL
    HEEDED_AT = 25
    SIZE = 32


class WorkerSlot(enum.IntEnum):
    """One worker's words, which begin with its `Report`."""

    # A workgroup calls the function at PAUSE once its steps pass STEPS_LEFT, which is never more
    # than the step limit. When it ends, it takes its steps off STEPS_LEFT.
    STEPS_LEFT = Report.SIZE
    PAUSE = 17
    JOB = 18
    CONTROL = 19
    SCRATCH = 20
    CHUNK_START = 21
    STATE = 32  # away from the words above, as other threads spin on it
    LOCK = 33  # held, but for the moment of waking the slot's thread
    SIZE = 48


class SlotState(enum.IntEnum):
    """What the helper thread of a worker slot is doing."""

    IDLE = 0
    ASLEEP = 1
    OFFERED = 2
    WORKING = 3
    AWAITED = 4  # working, and the caller sleeps until it is done


# `pause` changes no register, so that a loop need not keep its values in memory for its sake.
PAUSE_CONVENTION = "preserve_allcc"
STEPS_BETWEEN_PAUSES = 1 << 17
_CHUNKS_PER_WORKER = 16  # before they shrink
_SPIN_NANOSECONDS = 100_000  # about what a sleep and a wake-up cost
_SIGNAL_MICROSECONDS = 50_000  # taking the GIL from a busy thread takes a tenth of this

_TEXT = f"""
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)
declare i32 @timespec_get(ptr, i32)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i64 @llvm.smin.i64(i64, i64)

; Called with the GIL. Gives zero if no worker has a fault or an access out of bounds to report.
define i64 @run(ptr %job, ptr %controls) nounwind {{
entry:
  %python = call ptr @PyEval_SaveThread()
  store ptr %python, ptr %job[{Job.THREAD_STATE}]
  %now = call i64 @now()
  store i64 %now, ptr %job[{Job.HEEDED_AT}]
  store i64 0, ptr %job[{Job.NEXT_GROUP}]
  %end = load i64, ptr %controls[{Control.END_GROUP}]
  store i64 %end, ptr %job[{Job.LAST_WANTED}]
  %workers = load i64, ptr %job[{Job.WORKERS}]
  %slots = getelementptr i64, ptr %job, i64 {Job.SIZE}
  br label %offer
offer:
  %n = phi i64 [0, %entry], [%n.next, %offer]
  %offered = getelementptr [{WorkerSlot.SIZE} x i64], ptr %slots, i64 %n
  call void @offer(ptr %job, ptr %offered, ptr %controls, i64 %n)
  %n.next = add i64 %n, 1
  %more = icmp ult i64 %n.next, %workers
  br i1 %more, label %offer, label %work
work:
  call void @work(ptr %slots)
  br label %dismiss
dismiss:
  %m = phi i64 [0, %work], [%m.next, %dismiss]
  %news = phi i64 [0, %work], [%news.next, %dismiss]
  %slot = getelementptr [{WorkerSlot.SIZE} x i64], ptr %slots, i64 %m
  call void @dismiss(ptr %job, ptr %slot)
  %fault = load i64, ptr %slot[{Report.FAULT}]
  %stray = load i64, ptr %slot[{Report.OUT_OF_BOUNDS}]
  %either = or i64 %fault, %stray
  %news.next = or i64 %news, %either
  %m.next = add i64 %m, 1
  %others = icmp ult i64 %m.next, %workers
  br i1 %others, label %dismiss, label %done
done:
  call void @PyEval_RestoreThread(ptr %python)
  ret i64 %news.next
}}

define internal void @offer(ptr %job, ptr %slot, ptr %controls, i64 %n) nounwind {{
  call void @llvm.memset.p0.i64(ptr %slot, i8 0, i64 {8 * Report.SIZE}, i1 false)
  store ptr @pause, ptr %slot[{WorkerSlot.PAUSE}]
  store ptr %job, ptr %slot[{WorkerSlot.JOB}]
  %control.stride = load i64, ptr %job[{Job.CONTROL_STRIDE}]
  %control.start = mul i64 %control.stride, %n
  %control = getelementptr i8, ptr %controls, i64 %control.start
  store ptr %control, ptr %slot[{WorkerSlot.CONTROL}]
  %memory = load ptr, ptr %job[{Job.SCRATCH}]
  %scratch.stride = load i64, ptr %job[{Job.SCRATCH_STRIDE}]
  %scratch.start = mul i64 %scratch.stride, %n
  %scratch = getelementptr i8, ptr %memory, i64 %scratch.start
  store ptr %scratch, ptr %slot[{WorkerSlot.SCRATCH}]
  %was = atomicrmw xchg ptr %slot[{WorkerSlot.STATE}], i64 {SlotState.OFFERED} acq_rel
  %sleeps = icmp eq i64 %was, {SlotState.ASLEEP}
  br i1 %sleeps, label %wake, label %done
wake:
  %lock = load ptr, ptr %slot[{WorkerSlot.LOCK}]
  call void @PyThread_release_lock(ptr %lock)
  br label %done
done:
  ret void
}}

; Takes the offer back, or else waits until the helper is done.
define internal void @dismiss(ptr %job, ptr %slot) nounwind {{
  call i1 @change(ptr %slot, i64 {SlotState.OFFERED}, i64 {SlotState.IDLE})
  call void @spin_while(ptr %slot, i64 {SlotState.WORKING})
  %lasts = call i1 @change(ptr %slot, i64 {SlotState.WORKING}, i64 {SlotState.AWAITED})
  br i1 %lasts, label %sleep, label %done
sleep:
  call void @heed_signals(ptr %job)
  %lock = load ptr, ptr %job[{Job.SIZE + WorkerSlot.LOCK}]
  %woken = call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 {_SIGNAL_MICROSECONDS}, i32 0)
  %timed_out = icmp eq i32 %woken, 0
  br i1 %timed_out, label %sleep, label %done
done:
  ret void
}}

; A helper thread's whole life.
define void @serve(ptr %slot) nounwind {{
  br label %idle
idle:
  call void @spin_while(ptr %slot, i64 {SlotState.IDLE})
  %unwanted = call i1 @change(ptr %slot, i64 {SlotState.IDLE}, i64 {SlotState.ASLEEP})
  br i1 %unwanted, label %sleep, label %accept
sleep:
  %lock = load ptr, ptr %slot[{WorkerSlot.LOCK}]
  call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 -1, i32 0)
  br label %accept
accept:
  %accepted = call i1 @change(ptr %slot, i64 {SlotState.OFFERED}, i64 {SlotState.WORKING})
  br i1 %accepted, label %work, label %idle
work:
  %job = load ptr, ptr %slot[{WorkerSlot.JOB}]
  call void @work(ptr %slot)
  %was = atomicrmw xchg ptr %slot[{WorkerSlot.STATE}], i64 {SlotState.IDLE} acq_rel
  %awaited = icmp eq i64 %was, {SlotState.AWAITED}
  br i1 %awaited, label %wake, label %idle
wake:
  %callers = load ptr, ptr %job[{Job.SIZE + WorkerSlot.LOCK}]
  call void @PyThread_release_lock(ptr %callers)
  br label %idle
}}

; Claims and runs chunks of workgroups. They shrink toward the end, so that workers end together.
define internal void @work(ptr %slot) nounwind {{
  %job = load ptr, ptr %slot[{WorkerSlot.JOB}]
  %control = load ptr, ptr %slot[{WorkerSlot.CONTROL}]
  %end = load i64, ptr %control[{Control.END_GROUP}]
  %workers = load i64, ptr %job[{Job.WORKERS}]
  call void @allow_steps(ptr %slot, i64 0)
  br label %claim
claim:
  %seen = load atomic i64, ptr %job[{Job.NEXT_GROUP}] monotonic, align 8
  %any = icmp slt i64 %seen, %end
  br i1 %any, label %size, label %done
size:
  %unclaimed = sub i64 %end, %seen
  %largest = call i64 @share(i64 %end, i64 %workers, i64 {_CHUNKS_PER_WORKER})
  %fair = call i64 @share(i64 %unclaimed, i64 %workers, i64 2)
  %chunk = call i64 @llvm.smin.i64(i64 %largest, i64 %fair)
  %start = atomicrmw add ptr %job[{Job.NEXT_GROUP}], i64 %chunk monotonic
  store i64 %start, ptr %slot[{WorkerSlot.CHUNK_START}]
  %left = sub i64 %end, %start
  %exists = icmp sgt i64 %left, 0
  %wanted = call i1 @is_wanted(ptr %slot)
  %goes = and i1 %exists, %wanted
  br i1 %goes, label %run, label %done
run:
  %count = call i64 @llvm.smin.i64(i64 %chunk, i64 %left)
  %columns = load i64, ptr %control[{Control.GROUPS}]
  %rows = load i64, ptr %control[{Control.GROUPS + 1}]
  %x = urem i64 %start, %columns
  %row = udiv i64 %start, %columns
  %y = urem i64 %row, %rows
  %z = udiv i64 %row, %rows
  %kernel = load ptr, ptr %job[{Job.KERNEL}]
  %scratch = load ptr, ptr %slot[{WorkerSlot.SCRATCH}]
  call void %kernel(ptr %control, ptr %slot, ptr %scratch, i64 %x, i64 %y, i64 %z, i64 %count)
  %fault = load i64, ptr %slot[{Report.FAULT}]
  %is_sound = icmp eq i64 %fault, {Fault.NONE}
  br i1 %is_sound, label %claim, label %fail
fail:
  %group = load i64, ptr %slot[{Report.FAULT_GROUP}]
  %keeps_order = load i64, ptr %job[{Job.KEEPS_ORDER}]
  %stops_all = icmp eq i64 %keeps_order, 0
  %last = select i1 %stops_all, i64 -1, i64 %group
  atomicrmw min ptr %job[{Job.LAST_WANTED}], i64 %last monotonic
  ret void
done:
  ret void
}}

; One of `each` parts for each worker, and never nothing.
define internal i64 @share(i64 %groups, i64 %workers, i64 %each) nounwind {{
  %parts = mul i64 %workers, %each
  %part = udiv i64 %groups, %parts
  %more = add i64 %part, 1
  ret i64 %more
}}

; Whether a workgroup that has issued this many steps may go on.
define internal {PAUSE_CONVENTION} i1 @pause(ptr %slot, i64 %steps, i64 %origin) #0 {{
  %control = load ptr, ptr %slot[{WorkerSlot.CONTROL}]
  %limit = load i64, ptr %control[{Control.STEP_LIMIT}]
  %over = icmp sgt i64 %steps, %limit
  br i1 %over, label %fault, label %within
fault:
  store i64 {Fault.STEP_LIMIT}, ptr %slot[{Report.FAULT}]
  store i64 %origin, ptr %slot[{Report.FAULT_ORIGIN}]
  ret i1 false
within:
  call void @allow_steps(ptr %slot, i64 %steps)
  %job = load ptr, ptr %slot[{WorkerSlot.JOB}]
  %is_caller = icmp eq ptr %slot, %job[{Job.SIZE}]
  br i1 %is_caller, label %heed, label %answer
heed:
  call void @heed_signals(ptr %job)
  br label %answer
answer:
  %wanted = call i1 @is_wanted(ptr %slot)
  ret i1 %wanted
}}

define internal void @allow_steps(ptr %slot, i64 %steps) nounwind {{
  %control = load ptr, ptr %slot[{WorkerSlot.CONTROL}]
  %limit = load i64, ptr %control[{Control.STEP_LIMIT}]
  %further = add i64 %steps, {STEPS_BETWEEN_PAUSES}
  %allowed = call i64 @llvm.smin.i64(i64 %further, i64 %limit)
  store i64 %allowed, ptr %slot[{WorkerSlot.STEPS_LEFT}]
  ret void
}}

define internal i1 @is_wanted(ptr %slot) nounwind {{
  %job = load ptr, ptr %slot[{WorkerSlot.JOB}]
  %start = load i64, ptr %slot[{WorkerSlot.CHUNK_START}]
  %last = load atomic i64, ptr %job[{Job.LAST_WANTED}] monotonic, align 8
  %wanted = icmp sle i64 %start, %last
  ret i1 %wanted
}}

; Runs Python's signal handlers, now and then. If one raises, the run stops, and then raises that.
define internal void @heed_signals(ptr %job) nounwind {{
  %heeds = load i64, ptr %job[{Job.HEEDS_SIGNALS}]
  %may = icmp ne i64 %heeds, 0
  %then = load i64, ptr %job[{Job.HEEDED_AT}]
  %now = call i64 @now()
  %since = sub i64 %now, %then
  %is_due = icmp uge i64 %since, {1000 * _SIGNAL_MICROSECONDS}
  %checks = and i1 %may, %is_due
  br i1 %checks, label %check, label %done
check:
  %python = load ptr, ptr %job[{Job.THREAD_STATE}]
  call void @PyEval_RestoreThread(ptr %python)
  %status = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %after = call i64 @now()
  store i64 %after, ptr %job[{Job.HEEDED_AT}]
  %raised = icmp ne i32 %status, 0
  br i1 %raised, label %stop, label %done
stop:
  store i64 0, ptr %job[{Job.HEEDS_SIGNALS}]
  store atomic i64 -1, ptr %job[{Job.LAST_WANTED}] monotonic, align 8
  br label %done
done:
  ret void
}}

define internal i1 @change(ptr %slot, i64 %from, i64 %to) nounwind {{
  %outcome = cmpxchg ptr %slot[{WorkerSlot.STATE}], i64 %from, i64 %to acq_rel acquire
  %changed = extractvalue {{i64, i1}} %outcome, 1
  ret i1 %changed
}}

; For a short while only.
define internal void @spin_while(ptr %slot, i64 %unwanted) nounwind {{
  %start = call i64 @now()
  br label %look
look:
  %state = load atomic i64, ptr %slot[{WorkerSlot.STATE}] acquire, align 8
  %stays = icmp eq i64 %state, %unwanted
  br i1 %stays, label %wait, label %done
wait:
  %now = call i64 @now()
  %spent = sub i64 %now, %start
  %again = icmp ult i64 %spent, {_SPIN_NANOSECONDS}
  br i1 %again, label %look, label %done
done:
  ret void
}}

; In nanoseconds. Differences are unsigned, so a clock that is set back only ends a wait early.
define internal i64 @now() nounwind {{
  %time = alloca [2 x i64]
  call i32 @timespec_get(ptr %time, i32 1)
  %seconds = load i64, ptr %time
  %fraction = load i32, ptr %time[1]
  %whole = mul i64 %seconds, 1000000000
  %rest = zext i32 %fraction to i64
  %now = add i64 %whole, %rest
  ret i64 %now
}}
"""


def scheduler_text() -> str:
    """The scheduler's LLVM module, with each `%pointer[n]` spelt out as the address of word n."""
    lines: list[str] = []
    for line in _TEXT.splitlines():
        if word := re.search(r"(%\w+)\[(\d+)\]", line):
            name = f"%word.{len(lines)}"
            lines.append(f"{name} = getelementptr i64, ptr {word[1]}, i64 {word[2]}")
            line = line.replace(word[0], name)
        lines.append(line)
    return "\n".join([*lines, f"attributes #0 = {{ nounwind {_keeping_vectors()} }}"])


def _keeping_vectors() -> str:
    """The attribute that keeps `vzeroupper` out of `pause`.

    That instruction would wipe half of each register that `pause` has restored.
    """
    has_avx = "+avx" in host.features().split(",")
    return f'"target-features"="{host.features()},-vzeroupper"' if has_avx else ""
