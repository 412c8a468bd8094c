#include "capture/bpf/translator.h"

#include "base/containers.h"

static void define_code(struct translator *translator, struct subject *subject,
                        const struct code_record *record)
{
    if (definitions_has_code(translator->definitions, record->id))
        return;
    struct copied_part parts[PART_COUNT] = {0};
    const uint8_t *data = record->data;
    for (int i = 0; i < PART_COUNT; i++) {
        if (record->parts[i].width)
            parts[i] =
                (struct copied_part){data, record->parts[i].size_bytes, record->parts[i].width};
        data += record->parts[i].size_bytes;
    }
    struct subject_image *image = &subject->image;
    struct function *function = function_load(
        process_memory(subject->process), &image->python.runtime.layout, &record->header, parts);
    const char *short_path =
        function->path ? packages_short_path(&image->packages, subject->process, function->path)
                       : NULL;
    definitions_add_code(translator->definitions, record->id, function, short_path);
}

static enum place place_of(uint32_t flags)
{
    if (flags & SAMPLE_IN_KERNEL)
        return IN_KERNEL;
    return flags & SAMPLE_IN_INTERPRETER ? IN_INTERPRETER : IN_NATIVE;
}

static void send_sample(struct translator *translator, struct subject *subject,
                        const struct sample_record *record)
{
    struct subject_thread *thread = subject_thread(subject, record->head.tid);
    if (!thread)
        return;
    thread->seen = true;
    struct sample_event sample = {
        .thread = thread->id,
        .stack = definitions_stack(translator->definitions, record->stack),
        .weight = (int64_t)record->duration_ns,
        .state = STATE_RUNNING,
        .in = place_of(record->flags),
        .gil = record->flags & SAMPLE_GIL,
        .gc = record->flags & SAMPLE_GC,
        .truncated = record->flags & SAMPLE_TRUNCATED,
    };
    if (record->flags & SAMPLE_GC_UNSURE)
        gc_inference_judge(&subject->image.gc_inference,
                           definitions_tables(translator->definitions), record->collection,
                           record->stack, &sample);
    translator->samples++;
    sink_send(translator->sink,
              &(struct event){EVENT_SAMPLE, record->head.time_ns, .sample = sample});
}

int translate_record(void *context, void *data, size_t size_bytes)
{
    struct translator *translator = context;
    const struct record *record = data;
    struct subject *subject = hmget(translator->subjects, record->pid);
    if (!subject || record->image < subject->image.number)
        return 0;
    /* Any record tells of a new image, in case the exec's own was lost to a full ring. */
    if (record->image > subject->image.number)
        subject_replace_image(subject, record->image, record->time_ns);

    switch ((enum record_type)record->type) {
    case RECORD_CODE:
        define_code(translator, subject, data);
        break;
    case RECORD_STACK:
        definitions_add_stack(translator->definitions, data, size_bytes);
        break;
    case RECORD_THREAD:
        subject_add_thread(subject, data);
        break;
    case RECORD_SAMPLE:
        send_sample(translator, subject, data);
        break;
    case RECORD_EXEC:
    case RECORD_NEW_MAPPINGS:
        subject_look_soon(subject);
        break;
    case RECORD_THREAD_EXIT:
        subject_end_thread(subject, record->tid, record->time_ns);
        break;
    }
    return 0;
}
