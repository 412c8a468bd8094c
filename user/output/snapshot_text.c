#include <inttypes.h>

#include "base/containers.h"
#include "base/text.h"
#include "output/label.h"
#include "output/snapshot.h"

#define RULE "----------------------------------------"

PRINTF_LIKE(2, 3) static void write_line(FILE *file, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(heap) char *line = xvformat(format, args);
    va_end(args);
    AUTO(heap) char *printable = text_printable(line);
    fprintf(file, "%s\n", printable);
}

static void write_frame(FILE *file, const struct tables *tables, const struct snapshot_frame *frame)
{
    AUTO(heap) char *label = label_frame(tables, tables_frame(tables, frame->frame));
    fprintf(file, "    %s\n", label);
    for (ptrdiff_t i = 0; i < arrlen(frame->variables); i++) {
        const struct snapshot_variable *variable = &frame->variables[i];
        if (i == 0 || variable->is_argument != variable[-1].is_argument)
            fprintf(file, "        %s:\n", variable->is_argument ? "Arguments" : "Locals");
        write_line(file, "            %s: %s", variable->name, variable->repr);
    }
}

static void write_thread(FILE *file, const struct tables *tables,
                         const struct snapshot_thread *thread)
{
    AUTO(heap) char *id = NULL;
    id = thread->tid ? xformat("%d", thread->tid) : xformat("0x%" PRIX64, thread->ident);
    AUTO(heap) char *name = thread->name ? xformat(": \"%s\"", thread->name) : xstrdup("");
    write_line(file, "Thread %s (%s%s)%s", id, activity_names[thread->activity],
               thread->gil ? "+gil" : "", name);
    if (thread->evidence == EVIDENCE_NONE)
        fputs("    <unsteady: these frames may not all be from one moment>\n", file);
    for (ptrdiff_t i = 0; i < arrlen(thread->frames); i++)
        write_frame(file, tables, &thread->frames[i]);
}

void snapshot_write_text(FILE *file, const struct snapshot *snapshot)
{
    for (ptrdiff_t i = 0; i < arrlen(snapshot->processes); i++) {
        const struct snapshot_process *process = &snapshot->processes[i];
        if (i)
            fputs("\n" RULE RULE "\n", file);
        write_line(file, "Process %d: %s", process->pid, process->command);
        write_line(file, "Python v%s (%s)", process->python, process->python_path);
        if (process->parent_pid)
            write_line(file, "Parent Process %d: %s", process->parent_pid, process->parent_command);
        fputc('\n', file);
        for (ptrdiff_t j = 0; j < arrlen(process->threads); j++)
            write_thread(file, snapshot->tables, &process->threads[j]);
    }
}
