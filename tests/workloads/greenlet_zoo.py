"""Parks greenlets, and prints their frames as greenlet gives them. It lasts until stdin closes."""

import gc
import json
import traceback

import gevent
import gevent.event
import gevent.socket
import greenlet


def nap():
    gevent.sleep(3600)


def through_c(depth):
    """Each level leaves an entry frame on the C stack."""
    return list(map(through_c, [depth - 1])) if depth else nap()


def produce():
    yield gevent.event.Event().wait()


def in_generator():
    return list(produce())


def plain():
    greenlet.getcurrent().parent.switch()


def report():
    parked = [each for each in gc.get_objects() if isinstance(each, greenlet.greenlet)]
    stacks = [
        [[frame.f_code.co_name, line] for frame, line in traceback.walk_stack(each.gr_frame)]
        for each in [*parked, *frozen]
        if each.gr_frame
    ]
    print(json.dumps(stacks), flush=True)


unscheduled = greenlet.greenlet(plain)
unscheduled.switch()
frozen = [unscheduled, greenlet.getcurrent()]
gc.freeze()

kept = [gevent.spawn(nap) for _ in range(20)]
kept += [gevent.spawn(through_c, 3), gevent.spawn(in_generator), gevent.spawn(int)]
kept[-2].name = "consumer"
kept.append(gevent.Greenlet(nap))
gevent.sleep(0.01)
gevent.get_hub().loop.run_callback(report)
gevent.socket.wait_read(0)
