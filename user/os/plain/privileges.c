#include "os/privileges.h"

void privileges_drop(struct privilege_needs needs)
{
    (void)needs;
}
