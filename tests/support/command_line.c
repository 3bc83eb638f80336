#include "support/command_line.h"

#include "client/commands.h"
#include "support/unit.h"

struct options command_line(char *const *words)
{
    struct options options;
    struct error error;
    if (!options_parse(&options, client_commands, words, &error))
        FAIL("%s\n", error.message);
    return options;
}
