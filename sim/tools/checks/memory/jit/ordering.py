"""Says whether two accesses are location-ordered, as the Vulkan memory model defines that.

Most pairs are plainly so: one invocation made both, or a barrier lies between them. For any other,
a search goes back through the events from the later access, until it reaches the earlier one's
invocation. It goes from an acquire to the release that it synchronizes with, in one storage class.
On the way it must find what made a write visible, and before that, what made it available.
"""

from __future__ import annotations

from typing import Any

from sim.engines.interpreter.bytecode import WORD_BYTES
from sim.engines.interpreter.hook_tools import helper, words_at
from sim.tools.checks.memory.abi import (
    ALL_LANES,
    BUFFERS,
    DEVICE,
    INVOCATION_BITS,
    INVOCATION_SHIFT,
    MAY_ACQUIRE,
    MAY_RELEASE,
    READS,
    SHARED,
    SITE_SHIFT,
    SUBGROUP,
    WHOLE_THREAD,
    WORKGROUP,
    Clock,
    Event,
    Group,
    Missing,
    Resident,
    Row,
    Search,
    SiteRole,
    Step,
    Thread,
)
from sim.tools.checks.memory.jit.events import group_record, running, thread_of

_BOTH = BUFFERS | SHARED
_DIAGNOSIS_STEPS = 1 << 18

# The state of a step is these fields of two bits each.
_KIND = 0
_STORAGE = 2  # the storage class in which the path is happens-before
_VISIBLE = 4  # the scope from which writes have been made visible to the later access
_NEEDED = 6  # the scope in which the earlier write must yet be made available
_SCOPE = 8  # that of the widest acquire passed; in `_TO_RELEASE`, the least that a release needs
_BOTH_SCOPE = 10  # that of the widest acquire of both classes; in `_TO_RELEASE`, the classes needed
_PATH = 63 << _STORAGE

# The kinds of step:
_IN_THREAD = 0  # all that the lanes did up to this event happens before the later access
_TO_RELEASE = 1  # it would, from their last release fence back
_IN_SEQUENCE = 2  # an acquire has read from this atomic write, or from its release sequence
_AT_BARRIER = 3  # an acquire follows the barrier at which this event is the first arrival


@helper
def _get(state: int, field: int) -> Any:
    return state >> field & 3


@helper
def _put(state: int, field: int, value: int) -> Any:
    return state & ~(3 << field) | value << field


@helper
def invocation_of(stamp: int) -> Any:
    return (stamp & INVOCATION_BITS) >> INVOCATION_SHIFT


@helper
def row_of(clock: Any, stamp: int) -> Any:
    """The row of the site that made a stamp."""
    site = (stamp & clock[Clock.TICK.value] - 1) >> SITE_SHIFT
    return words_at(clock[Clock.ROWS.value] + site * Row.COUNT.value * WORD_BYTES)


@helper
def _lanes_of(clock: Any, stamp: int) -> Any:
    lane = invocation_of(stamp) & clock[Clock.WIDTH.value] - 1
    return ALL_LANES if stamp & WHOLE_THREAD else 1 << lane


@helper
def distance(clock: Any, one: int, other: int) -> Any:
    """The least scope that holds the threads of two stamps."""
    if (one ^ other) >> clock[Clock.GROUP_SHIFT.value]:
        return DEVICE
    return WORKGROUP if invocation_of(one ^ other) >> clock[Clock.WIDTH_BITS.value] else SUBGROUP


@helper
def _stamp(event: Any) -> Any:
    return event[Event.TIME.value] | event[Event.FIRST.value] << INVOCATION_SHIFT


@helper
def _distance_from(clock: Any, event: Any, lanes: int, stamp: int) -> Any:
    """The least scope that holds a stamp's invocation and one of these lanes of an event."""
    apart = distance(clock, _stamp(event), stamp)
    return 0 if apart == SUBGROUP and lanes & _lanes_of(clock, stamp) else apart


@helper
def is_plainly_ordered(clock: Any, earlier: int, mine: int, is_shared: int) -> Any:
    """Whether an earlier stamp is in order with the running access, without a search."""
    own = running(clock)
    if earlier == 0 or (is_shared and earlier < own[Resident.START.value]):
        return True
    apart = distance(clock, earlier, mine)
    if apart == DEVICE:
        return False
    if apart == SUBGROUP and _lanes_of(clock, earlier) & _lanes_of(clock, mine):
        return True
    scope = min(row_of(clock, earlier)[Row.SCOPE.value], row_of(clock, mine)[Row.SCOPE.value])
    return earlier < own[Resident.SETTLED_BUFFERS.value + is_shared] and scope >= apart


@helper
def _scope(search: Any, event: Any) -> Any:
    if search[Search.FORGIVEN.value] & Missing.SCOPE.value:
        return DEVICE
    return max(words_at(event[Event.ROW.value])[Row.SCOPE.value], 0)


@helper
def _classes(search: Any, event: Any, field: int, act: int) -> Any:
    """The storage classes that an event acquires, or those that it releases."""
    row = words_at(event[Event.ROW.value])
    classes = row[field] if event[Event.ACTS.value] & act else 0
    if search[Search.FORGIVEN.value] & Missing.STORAGE.value:
        meets = row[Row.ROLE.value] >= SiteRole.BARRIER.value
        return _BOTH if classes or meets else 0
    return classes


@helper
def _is_old(clock: Any, search: Any, event: Any) -> Any:
    """Whether an event is known to have come before the earlier access."""
    earlier = search[Search.EARLIER.value]
    if distance(clock, event[Event.TIME.value], earlier) == DEVICE:
        return event[Event.SERIAL.value] < search[Search.SERIAL.value]
    return event[Event.TIME.value] <= earlier


@helper
def _push(clock: Any, search: Any, address: int, lanes: int, state: int, acquirer: int) -> None:
    """Queues a step for the lanes that have not taken it yet.

    Those in the earlier access's workgroup have a queue of their own, which is served first.
    """
    if not address:
        return
    event, new = words_at(address), search[Search.NEXT_STEP.value]
    latest = event[Event.STEP.value]
    if not latest or latest >= new or words_at(latest)[Step.EVENT.value] != address:
        latest = 0  # it is left from an earlier search
    at = latest
    while at:
        step = words_at(at)
        if step[Step.STATE.value] == state and step[Step.ACQUIRER.value] == acquirer:
            lanes &= ~step[Step.LANES.value]
        at = step[Step.SAME_EVENT.value]
    if not lanes:
        return
    if new == search[Search.LAST_STEP.value]:
        clock[Clock.IS_FULL.value] = 1
        return
    step = words_at(new)
    step[Step.EVENT.value], step[Step.LANES.value], step[Step.STATE.value] = address, lanes, state
    step[Step.ACQUIRER.value], step[Step.SAME_EVENT.value] = acquirer, latest
    step[Step.NEXT.value], event[Event.STEP.value] = 0, new
    search[Search.NEXT_STEP.value] += Step.COUNT.value * WORD_BYTES
    is_far = distance(clock, event[Event.TIME.value], search[Search.EARLIER.value]) == DEVICE
    if search[Search.HEADS.value + is_far]:
        words_at(search[Search.TAILS.value + is_far])[Step.NEXT.value] = new
    else:
        search[Search.HEADS.value + is_far] = new
    search[Search.TAILS.value + is_far] = new


@helper
def _push_before(clock: Any, search: Any, event: Any, lanes: int, state: int) -> None:
    """Queues the last event before this one that any of the lanes took part in."""
    while lanes and event[Event.BEFORE.value] and not _is_old(clock, search, event):
        address = event[Event.BEFORE.value]
        event = words_at(address)
        if event[Event.LANES.value] & lanes:
            _push(clock, search, address, lanes, state, 0)
            return


@helper
def _to_release(state: int, scope: int, classes: int) -> Any:
    return state & _PATH | _TO_RELEASE | scope << _SCOPE | classes << _BOTH_SCOPE


@helper
def _push_sequence(
    clock: Any, search: Any, address: int, state: int, acquirer: int, published: int
) -> None:
    """Queues a write of a release sequence.

    Sequences are long, so it also skips to the nearest write of the earlier access's workgroup,
    which it looks for from `published` back.
    """
    if not address or _is_old(clock, search, words_at(address)):
        return
    write = words_at(address)
    if acquirer:
        group = group_record(clock, acquirer >> clock[Clock.GROUP_SHIFT.value])
        if write[Event.SERIAL.value] < group[Group.SERIAL.value]:
            acquirer = 0  # the rest is from other workgroups, so all acquirers share the steps
    if not acquirer and _get(state, _SCOPE) < DEVICE:
        return
    _push(clock, search, address, 1, state, acquirer)
    if distance(clock, write[Event.TIME.value], search[Search.EARLIER.value]) < DEVICE:
        return
    while published and not _is_old(clock, search, words_at(published)):
        other = words_at(published)
        is_earlier = other[Event.SERIAL.value] < write[Event.SERIAL.value]
        if is_earlier and other[Event.SEQUENCE.value] == write[Event.SEQUENCE.value]:
            _push(clock, search, published, 1, state, acquirer)
            return
        published = other[Event.NEXT.value]


@helper
def _follow_caches(clock: Any, search: Any, address: int, lanes: int, state: int) -> Any:
    """Gives a path's state after an event that may make writes visible or available.

    Between those two, the path may be happens-before in the other storage class.
    """
    event, apart = words_at(address), search[Search.DISTANCE.value]
    row, scope = words_at(event[Event.ROW.value]), _scope(search, event)
    storage, is_direct = search[Search.STORAGE.value], _get(state, _STORAGE)
    is_direct = is_direct == storage
    acquires = _classes(search, event, Row.ACQUIRES.value, MAY_ACQUIRE)
    if row[Row.VISIBLE.value] and acquires & storage and is_direct:
        visible = _get(state, _VISIBLE)
        if _distance_from(clock, event, lanes, search[Search.LATER.value]) <= visible:
            state = _put(state, _VISIBLE, DEVICE if scope >= apart else max(visible, scope))
            if search[Search.MAY_SWITCH.value] and acquires == _BOTH and scope >= apart:
                _push(
                    clock, search, address, lanes, _put(state & _PATH, _STORAGE, _BOTH ^ storage), 0
                )
    releases = _classes(search, event, Row.RELEASES.value, MAY_RELEASE)
    if row[Row.AVAILABLE.value] and releases & storage and _get(state, _VISIBLE) == DEVICE:
        if not is_direct and releases == _BOTH and scope >= apart:
            _push(clock, search, address, lanes, _put(state & _PATH, _STORAGE, storage), 0)
        if is_direct and scope >= _get(state, _NEEDED):
            near = _distance_from(clock, event, lanes, search[Search.EARLIER.value])
            state = _put(state, _NEEDED, min(near, _get(state, _NEEDED)))
    return state


@helper
def _arrives(clock: Any, search: Any, event: Any, lanes: int, state: int) -> Any:
    """Whether a path that has come to these lanes of an event orders the earlier access."""
    earlier = search[Search.EARLIER.value]
    return (
        _distance_from(clock, event, lanes, earlier) == 0
        and event[Event.TIME.value] > earlier
        and _get(state, _STORAGE) == search[Search.STORAGE.value]
        and _get(state, _VISIBLE) == DEVICE
        and _get(state, _NEEDED) <= max(row_of(clock, earlier)[Row.SCOPE.value], 0)
    )


@helper
def _in_thread(clock: Any, search: Any, address: int, lanes: int, state: int) -> Any:
    event = words_at(address)
    _push_before(clock, search, event, lanes & ~event[Event.LANES.value], state)
    lanes &= event[Event.LANES.value]
    state = _follow_caches(clock, search, address, lanes, state)
    if _arrives(clock, search, event, lanes, state):
        return True
    row, storage = words_at(event[Event.ROW.value]), _get(state, _STORAGE)
    acquires = _classes(search, event, Row.ACQUIRES.value, MAY_ACQUIRE)
    own, role = _scope(search, event) if acquires & storage else 0, row[Row.ROLE.value]
    if search[Search.FORGIVEN.value] & Missing.ACQUIRE.value:
        own = DEVICE
    if role == SiteRole.ACCESS.value:
        # A fence acquires through an atomic only if it covers the atomic's storage class too.
        fenced = _get(state, _SCOPE if row[Row.STORAGE.value] == storage else _BOTH_SCOPE)
        scope = max(own, fenced)
        if scope and event[Event.ACTS.value] & READS:
            acquirer = _stamp(event) & (-1 << clock[Clock.GROUP_SHIFT.value] | INVOCATION_BITS) | 1
            if scope == DEVICE and not clock[Clock.HAS_NARROW_RELEASES.value]:
                acquirer = 0
            sequence = state & _PATH | _IN_SEQUENCE | scope << _SCOPE
            source, published = event[Event.SOURCE.value], search[Search.PUBLISHED.value]
            _push_sequence(clock, search, source, sequence, acquirer, published)
    else:
        scope = max(own, _get(state, _SCOPE))
        state = _put(state, _SCOPE, scope)
        if acquires == _BOTH:
            state = _put(state, _BOTH_SCOPE, max(own, _get(state, _BOTH_SCOPE)))
        if scope and role != SiteRole.FENCE.value:
            met = event[Event.LANES.value]
            _push(clock, search, address, met, _to_release(state, SUBGROUP, storage), 0)
        if scope >= WORKGROUP and role == SiteRole.BARRIER.value:
            _push(clock, search, event[Event.SOURCE.value], 1, state & _PATH | _AT_BARRIER, 0)
    _push_before(clock, search, event, lanes, state)
    return False


@helper
def _toward_release(clock: Any, search: Any, address: int, lanes: int, state: int) -> None:
    event, needed = words_at(address), _get(state, _BOTH_SCOPE)
    is_fence = words_at(event[Event.ROW.value])[Row.ROLE.value] != SiteRole.ACCESS.value
    covers = _classes(search, event, Row.RELEASES.value, MAY_RELEASE) & needed == needed
    if is_fence and covers and _scope(search, event) >= _get(state, _SCOPE):
        _push(clock, search, address, lanes & event[Event.LANES.value], state & _PATH, 0)
        lanes &= ~event[Event.LANES.value]
    _push_before(clock, search, event, lanes, state)


@helper
def _in_sequence(clock: Any, search: Any, address: int, state: int, acquirer: int) -> Any:
    write, earlier = words_at(address), search[Search.EARLIER.value]
    row, lanes = words_at(write[Event.ROW.value]), write[Event.LANES.value]
    apart = distance(clock, _stamp(write), acquirer) if acquirer else DEVICE
    if _get(state, _SCOPE) >= apart:
        # The atomic that carries a release counts as released, as a counter that is then reset.
        is_itself = row_of(clock, earlier)[Row.TAG.value] == row[Row.TAG.value]
        if is_itself and _arrives(clock, search, write, lanes, state):
            return True
        storage = _get(state, _STORAGE)
        releases = _classes(search, write, Row.RELEASES.value, MAY_RELEASE)
        if releases & storage and _scope(search, write) >= apart:
            _push(clock, search, address, lanes, state & _PATH, 0)
        else:
            seeking = _to_release(state, apart, storage | row[Row.STORAGE.value])
            _push_before(clock, search, write, lanes, seeking)
    published = write[Event.NEXT.value] if distance(clock, _stamp(write), earlier) < DEVICE else 0
    _push_sequence(clock, search, write[Event.SOURCE.value], state, acquirer, published)
    return False


@helper
def is_ordered(
    clock: Any, earlier: int, mine: int, sends: bool, receives: bool, forgiven: int, steps: int
) -> Any:
    """Searches for what orders an earlier stamp before the running access, for so many steps.

    If the earlier access `sends`, it must have been made available, and if this one also
    `receives`, visible. It overlooks whatever is `Missing` in `forgiven`.
    """
    if not clock[Clock.HAS_EVENTS.value] or clock[Clock.IS_FULL.value]:
        return False
    search, apart = words_at(clock[Clock.SEARCH.value]), distance(clock, earlier, mine)
    row = row_of(clock, mine)
    visible, available = row[Row.SCOPE.value], row_of(clock, earlier)[Row.SCOPE.value]
    if forgiven & Missing.COHERENCE.value:
        visible = available = DEVICE
    search[Search.SERIAL.value] = search[Search.PUBLISHED.value] = 0
    if clock[Clock.GROUPS.value]:
        group = group_record(clock, earlier >> clock[Clock.GROUP_SHIFT.value])
        search[Search.SERIAL.value] = group[Group.SERIAL.value]
        search[Search.PUBLISHED.value] = group[Group.PUBLISHED.value]
    if min(visible, available) < 0 or (apart == DEVICE and not search[Search.PUBLISHED.value]):
        return False
    search[Search.EARLIER.value], search[Search.LATER.value] = earlier, mine
    search[Search.DISTANCE.value], search[Search.STORAGE.value] = apart, row[Row.STORAGE.value]
    search[Search.FORGIVEN.value] = forgiven
    search[Search.MAY_SWITCH.value] = sends and receives and clock[Clock.SPLITS_STORAGE.value] != 0
    search[Search.NEXT_STEP.value] = clock[Clock.SEARCH.value] + Search.COUNT.value * WORD_BYTES
    search[Search.HEADS.value] = search[Search.HEADS.value + 1] = 0
    state = row[Row.STORAGE.value] << _STORAGE
    state |= (visible if sends and receives and visible < apart else DEVICE) << _VISIBLE
    state |= (apart if sends and available < apart else 0) << _NEEDED
    last = thread_of(clock, invocation_of(mine))[Thread.LAST.value]
    _push(clock, search, last, _lanes_of(clock, mine), state, 0)
    found = False
    while steps and not found:
        queue = Search.HEADS.value + (search[Search.HEADS.value] == 0)
        if not search[queue]:
            break
        step = words_at(search[queue])
        search[queue], steps = step[Step.NEXT.value], steps - 1
        address, lanes, state = (
            step[Step.EVENT.value],
            step[Step.LANES.value],
            step[Step.STATE.value],
        )
        kind = _get(state, _KIND)
        if kind == _IN_THREAD and lanes & words_at(address)[Event.LANES.value]:
            found = _in_thread(clock, search, address, lanes, state)
        elif kind == _IN_THREAD:
            _push_before(clock, search, words_at(address), lanes, state)
        elif kind == _TO_RELEASE:
            _toward_release(clock, search, address, lanes, state)
        elif kind == _IN_SEQUENCE:
            found = _in_sequence(clock, search, address, state, step[Step.ACQUIRER.value])
        else:
            seeking = _to_release(state, WORKGROUP, _get(state, _STORAGE))
            while address:
                _push(clock, search, address, ALL_LANES, seeking, 0)
                address = words_at(address)[Event.NEXT.value]
    return found


_REMEDIES = Missing.ACQUIRE | Missing.SCOPE | Missing.STORAGE | Missing.COHERENCE
_ALL_REMEDIES = _REMEDIES.value


@helper
def diagnose(clock: Any, earlier: int, mine: int, sends: bool, receives: bool) -> Any:
    """What is `Missing` between two accesses that race: the least that must be overlooked."""
    missing = trial = _ALL_REMEDIES
    remedy = 0
    while remedy <= _ALL_REMEDIES:
        if is_ordered(clock, earlier, mine, sends, receives, trial, _DIAGNOSIS_STEPS):
            missing = trial
        elif not remedy:
            missing = 0
            break
        remedy = max(2 * remedy, 1)
        trial = missing & ~remedy
    own, row = running(clock), row_of(clock, mine)
    apart = distance(clock, earlier, mine)
    if missing or apart == DEVICE or earlier >= own[Resident.BARRIER.value]:
        return missing
    settled = own[Resident.SETTLED_BUFFERS.value + (row[Row.STORAGE.value] == SHARED)]
    scope = min(row[Row.SCOPE.value], row_of(clock, earlier)[Row.SCOPE.value])
    missing = Missing.COHERENCE.value if scope < apart else 0
    return missing | (Missing.STORAGE.value if earlier >= settled else 0)
