#include "capture/diagnosis.h"

#include "base/containers.h"
#include "capture/backend.h"
#include "capture/checks.h"

struct diagnosis *diagnose(struct capture_options options, int pid)
{
    struct diagnosis *diagnosis = xalloc(sizeof(*diagnosis));
    struct python python = {0};
    AUTO(process)
    struct process *process = pid ? checks_add_target(&diagnosis->target, pid, &python) : NULL;

    struct backend_list allowed;
    struct error *error = backends_allowed(options.backend, &allowed);
    if (error)
        checks_add_outcome(&diagnosis->host, "backend", error, NULL);
    else if (allowed.items[0]->diagnose)
        allowed.items[0]->diagnose(options, process, &python, diagnosis);
    return diagnosis;
}
