/* Which kernel thread a pthread_t stands for. The registers would say, but only a stop lets us see
 * them. */
#include <sys/syscall.h>

#include "base/containers.h"
#include "os/linux/elf/core_threads.h"
#include "os/linux/proc.h"
#include "os/threads.h"

enum {
    PTHREAD_BYTES = 4096, /* more than any libc's */
    SEARCHED_WORDS = 256, /* each keeps the thread's id within these */
};

struct tid_by_number {
    uint64_t key;
    int value;
};

/* glibc registers a robust list for each thread, and again after a fork. Its head is part of the
 * pthread_t. */
static bool match_robust_lists(const int *tids, struct thread_identity *threads, size_t count)
{
    struct {
        uint64_t key; /* the page of the head */
        remote_addr head;
        int tid;
    } *lists = NULL, list = {0};
    for (ptrdiff_t i = 0; i < arrlen(tids); i++) {
        size_t size;
        if (syscall(SYS_get_robust_list, tids[i], &list.head, &size) != 0 || !list.head)
            continue;
        list.key = list.head / PTHREAD_BYTES;
        list.tid = tids[i];
        hmputs(lists, list);
    }

    bool all = true;
    for (struct thread_identity *thread = threads; thread < threads + count; thread++) {
        thread->tid = 0;
        for (uint64_t page = 0; page < 2 && !thread->tid; page++) {
            ptrdiff_t at = hmgeti(lists, thread->handle / PTHREAD_BYTES + page);
            if (at >= 0 && lists[at].head - thread->handle < PTHREAD_BYTES)
                thread->tid = lists[at].tid;
        }
        all &= thread->tid != 0;
    }
    hmfree(lists);
    return all;
}

/* What each thread would be if `word` were the place of the id in a pthread_t. */
struct guesses {
    int by_word[SEARCHED_WORDS];
};

/* How many threads `word` tells apart; 0 if it contradicts what is known. */
static size_t score(const struct thread_identity *threads, const struct guesses *guesses,
                    size_t count, int word)
{
    struct tid_by_number *seen = NULL;
    bool sound = true;
    for (size_t i = 0; sound && i < count; i++) {
        uint64_t tid = (uint64_t)guesses[i].by_word[word];
        if (!tid)
            continue;
        sound = hmgeti(seen, tid) < 0 && (!threads[i].tid || threads[i].tid == (int)tid);
        hmput(seen, tid, 0);
    }
    size_t distinct = hmlenu(seen);
    hmfree(seen);
    return sound ? distinct : 0;
}

/* Every libc keeps the current id in the pthread_t, at a place of its own choosing: the one where
 * most threads have an id, and no two the same. Places that tie must agree. */
static void match_stored_ids(struct memory *memory, struct tid_by_number *by_own_id,
                             struct thread_identity *threads, size_t count)
{
    AUTO(heap) struct guesses *guesses = xalloc(count * sizeof(*guesses));
    for (size_t i = 0; i < count; i++) {
        /* A small pthread_t can end with its mapping, so the rest of its page is read apart. */
        uint32_t words[SEARCHED_WORDS] = {0};
        size_t in_page = MIN(sizeof(words), PTHREAD_BYTES - threads[i].handle % PTHREAD_BYTES);
        if (!memory_read(memory, threads[i].handle, words, sizeof(words)))
            memory_read(memory, threads[i].handle, words, in_page);
        for (int word = 0; word < SEARCHED_WORDS; word++)
            guesses[i].by_word[word] = hmget(by_own_id, (uint64_t)words[word]);
    }

    size_t scores[SEARCHED_WORDS];
    size_t best = 1;
    for (int word = 0; word < SEARCHED_WORDS; word++) {
        scores[word] = score(threads, guesses, count, word);
        best = MAX(best, scores[word]);
    }
    for (size_t i = 0; i < count; i++) {
        int tid = -1;
        for (int word = 0; word < SEARCHED_WORDS; word++)
            if (scores[word] == best)
                tid = tid < 0 || tid == guesses[i].by_word[word] ? guesses[i].by_word[word] : 0;
        if (!threads[i].tid)
            threads[i].tid = MAX(tid, 0);
    }
}

/* For the threads that are still unknown. `by_own_id` has the ids that the process itself sees. */
static void match_own_ids(struct memory *memory, struct tid_by_number *by_own_id,
                          struct thread_identity *threads, size_t count)
{
    /* An id from before a fork is that of a thread of the parent, and so matches none here. */
    for (size_t i = 0; i < count; i++)
        if (!threads[i].tid)
            threads[i].tid = hmget(by_own_id, threads[i].noted_id);
    match_stored_ids(memory, by_own_id, threads, count);
}

/* Older kernels, such as 5.10, can clear a thread's pointer before they write the core. */
static void identify_in_core(struct process *process, struct thread_identity *threads, size_t count)
{
    const struct core *core = process_core(process);
    core_identify_threads(core, threads, count);
    struct tid_by_number *by_own_id = NULL;
    bool lacks_pointer = false;
    for (ptrdiff_t i = 0; i < arrlen(core->threads); i++) {
        hmput(by_own_id, (uint64_t)core->threads[i].tid, core->threads[i].tid);
        lacks_pointer |= !core->threads[i].pointer;
    }
    if (lacks_pointer)
        match_own_ids(process_memory(process), by_own_id, threads, count);
    hmfree(by_own_id);
}

void threads_identify(struct process *process, struct thread_identity *threads, size_t count)
{
    if (process_core(process)) {
        identify_in_core(process, threads, count);
        return;
    }
    AUTO(array) int *tids = process_threads(process);
    if (match_robust_lists(tids, threads, count) || !tids)
        return;

    struct tid_by_number *by_own_id = NULL;
    for (ptrdiff_t i = 0; i < arrlen(tids); i++) {
        uint64_t own_id = (uint64_t)thread_own_id(process, tids[i]);
        hmput(by_own_id, own_id, tids[i]);
    }
    match_own_ids(process_memory(process), by_own_id, threads, count);
    hmfree(by_own_id);
}
