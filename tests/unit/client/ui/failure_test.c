#include "client/ui/failure.h"

#include <stdio.h>

#include "support/unit.h"

static void the_manual_gives_every_check_its_exit_status(void **state)
{
    (void)state;
    static char manual[32 * 1024];
    FILE *file = fopen("../docs/reference/report.md", "re");
    assert_non_null(file);
    assert_true(fread(manual, 1, sizeof manual - 1, file) > 0);
    fclose(file);
    for (unsigned check = 0; check <= UINT8_MAX; check++) {
        char row[64];
        if (!check_name(check))
            continue;
        snprintf(row, sizeof row, "| `%s` | %d |", check_name(check), exit_status(check));
        if (!strstr(manual, row))
            FAIL("docs/reference/report.md lacks %s\n", row);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_manual_gives_every_check_its_exit_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
