/* Turns the kernel's records into events. */
#pragma once

#include "capture/bpf/definitions.h"
#include "capture/bpf/subject.h"

struct translator {
    struct sink *sink;
    struct definitions *definitions;
    struct {
        uint32_t key; /* pid */
        struct subject *value;
    } * subjects;
    uint64_t samples;
};

/* Has the signature of libbpf's ring_buffer_sample_fn. */
int translate_record(void *translator, void *record, size_t size_bytes);
