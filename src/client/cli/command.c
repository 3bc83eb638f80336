#include "client/cli/command.h"

#include <string.h>

const struct command *command_named(const struct command *commands, const char *word)
{
    for (const struct command *command = commands; command->run; command++)
        if (word && command->name && strcmp(word, command->name) == 0)
            return command;
    return commands;
}

const char *command_title(const struct command *command)
{
    return command->name ? command->name : "a fetch";
}

void command_print_usage(FILE *to, const struct command *commands, const struct command *command)
{
    if (command->name) {
        fprintf(to, "Usage: hopseal-client %s %s\n", command->name, command->synopsis);
    } else {
        fprintf(to, "Usage: hopseal-client %s\n", command->synopsis);
        for (const struct command *other = commands + 1; other->run; other++)
            fprintf(to, "       hopseal-client %s %s\n", other->name, other->synopsis);
    }
    fprintf(to, "%s\n", command->summary);
}
