#include "output/summary.h"

#include <string.h>

#include "base/containers.h"
#include "output/label.h"
#include "output/ranking.h"

enum {
    COLUMNS = 80,
    TOP_PLACES = 5,
    NOTABLE_PERCENT = 1,
};

/* `text` is ours, so it is ASCII and its words are short. */
static void write_wrapped(FILE *file, int indent, const char *text)
{
    while (*text) {
        int length = (int)strlen(text);
        if (length > COLUMNS - indent)
            for (length = COLUMNS - indent; length > 1 && text[length] != ' ';)
                length--;
        fprintf(file, "%*s%.*s\n", indent, "", length, text);
        text += length + (text[length] == ' ');
    }
}

static void write_places(FILE *file, const struct profile *profile)
{
    AUTO(ranking) struct ranking *ranking = ranking_new(profile, GROUP_BY_FRAME, SORT_OWN);
    fprintf(file, "\nWhere the time went (%s in all)\n", figure_duration(profile->all.weight).text);
    for (size_t i = 0; i < MIN(arrlenu(ranking->rows), TOP_PLACES); i++) {
        const struct ranking_row *row = &ranking->rows[i];
        if (row->own.samples)
            fprintf(file, "  %5.1f%% %10s  %s\n", percent(row->own.weight, profile->all.weight),
                    figure_duration(row->own.weight).text, row->label);
    }
}

static void write_gc(FILE *file, const struct profile *profile)
{
    if (profile->losses[LOSS_EXCLUDED_GC]) {
        fputs("\nGC: left out by --exclude-gc\n", file);
        return;
    }
    fprintf(file, "\nGC: %.1f%% of the time (%s)", percent(profile->gc.weight, profile->all.weight),
            figure_duration(profile->gc.weight).text);
    if (profile->gc_inferred.samples)
        fprintf(file, ", %sinferred from samples",
                profile->gc_inferred.samples < profile->gc.samples ? "partly " : "");
    putc('\n', file);
}

static void write_tick_row(FILE *file, uint64_t count, uint64_t ticks, const char *prefix,
                           const char *label)
{
    fprintf(file, "  %5.1f%% %10s  %s%s\n", percent(count, ticks), figure_count(count).text, prefix,
            label);
}

static void write_ticks(FILE *file, const struct profile *profile)
{
    static const char *const prefixes[] = {
        [LOSS_IS_FAULT] = "lost: ",
        [LOSS_IS_NOT_PYTHON] = "outside Python: ",
        [LOSS_IS_FILTER] = "left out: ",
    };
    uint64_t ticks = profile_ticks(profile);
    fprintf(file, "\nTicks (%s in all)\n", figure_count(ticks).text);
    write_tick_row(file, profile->by_state[STATE_RUNNING].samples, ticks, "", "became samples");
    for (size_t group = 0; group < COUNT_OF(prefixes); group++)
        for (size_t reason = 0; reason < LOSS_COUNT; reason++)
            if (profile->losses[reason] && loss_descriptions[reason].class == group)
                write_tick_row(file, profile->losses[reason], ticks, prefixes[group],
                               loss_descriptions[reason].label);
}

/* Advises on the commonest reason of the class, and on any other that is notable by itself. */
static void write_advice(FILE *file, const struct profile *profile, enum loss_class class,
                         const char *outcome)
{
    uint64_t ticks = profile_ticks(profile);
    double share = percent(profile_lost_ticks(profile, class), ticks);
    if (share <= NOTABLE_PERCENT)
        return;
    uint64_t most = 0;
    for (size_t reason = 0; reason < LOSS_COUNT; reason++)
        if (loss_descriptions[reason].class == class)
            most = MAX(most, profile->losses[reason]);

    fprintf(file, "\n%.1f%% of the ticks %s.\n", share, outcome);
    for (size_t reason = 0; reason < LOSS_COUNT; reason++) {
        const struct loss_description *loss = &loss_descriptions[reason];
        uint64_t count = profile->losses[reason];
        if (loss->class == class && (count == most || percent(count, ticks) > NOTABLE_PERCENT))
            write_wrapped(file, 2, loss->advice);
    }
}

void summary_write_heading(FILE *file, const struct profile *profile)
{
    AUTO(heap) char *target = label_target(profile);
    AUTO(heap) char *run = label_run(profile);
    fprintf(file, "Profiled %s\n%s\n", target, run);
    if (profile->all.samples)
        return;
    putc('\n', file);
    write_wrapped(file, 0,
                  profile_ticks(profile)
                      ? "No samples: ticks hit the target, but none became a sample."
                      : "No samples: no tick hit the target, so it used no CPU, or too little for "
                        "this rate. Profile it while it works, for longer, or at a higher --rate.");
}

void summary_write_account(FILE *file, const struct profile *profile)
{
    if (profile->all.samples)
        write_gc(file, profile);
    if (!profile_ticks(profile))
        return;
    write_ticks(file, profile);
    write_advice(file, profile, LOSS_IS_FAULT, "were lost");
    write_advice(file, profile, LOSS_IS_NOT_PYTHON, "fell on time outside Python code");
    if (!profile->all.samples)
        write_advice(file, profile, LOSS_IS_FILTER, "were left out as asked");
}

void summary_write(FILE *file, const struct profile *profile)
{
    summary_write_heading(file, profile);
    if (profile->all.samples)
        write_places(file, profile);
    summary_write_account(file, profile);
}
