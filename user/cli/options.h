/* The one table of options, which feeds parsing, help, the man page and completions. */
#pragma once

#include "cli/command.h"

/* An option sets `flag`, calls `apply`, or is accepted and has no effect. */
struct cli_option {
    const char *name;
    char letter;
    const char *alias;   /* another long name */
    const char *value;   /* what help calls its value; NULL if it takes none */
    const char *initial; /* its value when it is not given */
    const char *implied; /* what `apply` gets from an option that takes no value */
    bool takes_suffix;   /* as in --native=all, which then stands for `implied` */
    unsigned commands;   /* enum command_bit */
    const char *heading; /* starts a section of the help */
    const char *help;
    struct offer offer;
    struct {
        bool present;
        size_t offset; /* of a bool in struct arguments */
    } flag;
    /* The error's message says what is wanted; the caller adds the option and its value. */
    struct error *(*apply)(struct arguments *arguments, const char *value);
};

/* Ends with a row that has no name. */
extern const struct cli_option cli_options[];

static inline bool option_is_listed(const struct cli_option *option, const struct command *command)
{
    return option->commands & command->bit;
}
