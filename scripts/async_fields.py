"""What CPython calls each member of `struct async_layout` (user/cpython/async_layout.h).

The notation is that of layout_fields.py. None of these depends on the size of a long, so one table
serves every system.
"""

from __future__ import annotations

from layout_fields import FRAME, GC, TYPE, Field

GEN = "PyGenObject"
GENERATION_SIZE = "sizeof(struct gc_generation)"

ASYNC_FIELDS = [
    Field("gen_frame", {9: f"{GEN}.gi_frame", 11: None}),
    Field("gen_own_frame", {11: f"{GEN}.gi_iframe"}),
    Field("gen_state", {11: f"{GEN}.gi_frame_state"}),
    Field("state_created", {10: "(uint8_t)FRAME_CREATED"}),
    Field("state_delegating", {13: "(uint8_t)FRAME_SUSPENDED_YIELD_FROM"}),
    Field("state_executing", {9: "1", 10: "FRAME_EXECUTING"}),
    Field("frame_of_object", {11: "PyFrameObject.f_frame"}),
    Field("stack_end", {9: "PyFrameObject.f_stacktop", 10: None, 14: f"{FRAME}.stackpointer"}),
    Field("stack_depth", {10: "PyFrameObject.f_stackdepth", 11: f"{FRAME}.stacktop", 14: None}),
    Field("stack_base", {10: "PyFrameObject.f_valuestack", 11: None}),
    Field("type_base", {9: f"{TYPE}.tp_base"}),
    Field("set_mask", {9: "PySetObject.mask"}),
    Field("set_table", {9: "PySetObject.table"}),
    Field("weakref_object", {9: "PyWeakReference.wr_object"}),
    Field("function_name", {9: "PyFunctionObject.func_name"}),
    Field("function_closure", {9: "PyFunctionObject.func_closure"}),
    Field("method_self", {9: "PyMethodObject.im_self"}),
    Field("builtin_self", {9: "PyCFunctionObject.m_self"}),
    # Early releases of 3.14 have other names for the three.
    Field(
        "gc_generations",
        {9: f"{GC}.generations", 14: f"offsetof({GC}, permanent_generation) - 3*{GENERATION_SIZE}"},
        free_threaded=False,
    ),
    Field("gc_generation_size", {9: GENERATION_SIZE}, free_threaded=False),
    Field("gc_frozen", {9: f"{GC}.permanent_generation"}, free_threaded=False),
]
