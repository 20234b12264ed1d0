/* What the plain Check programs share: a file lists its tests as one case, and main() runs them. */
#pragma once

#include <check.h>
#include <string.h>

#define CASE(name, ...) case_of(name, (const TTest *[]){__VA_ARGS__, NULL})
#define RUN_CASES(name, ...) run_cases(name, (TCase *[]){__VA_ARGS__, NULL})

/* Like ck_assert, but free when it holds: Check writes to a pipe for each of its own. */
#define EXPECT(condition) ((condition) ? (void)0 : (void)ck_abort_msg("expected %s", #condition))

/* `call` must fail, and fill `err` with the code and a message that holds the text. */
#define EXPECT_ERROR(call, err, expected_code, text)                                  \
    do {                                                                              \
        ck_assert_int_lt(call, 0);                                                    \
        ck_assert_msg(strstr((err).message, text), "the error is %s", (err).message); \
        ck_assert_int_eq((err).code, expected_code);                                  \
    } while (0)

static inline TCase *case_of(const char *name, const TTest *const *tests)
{
    TCase *made = tcase_create(name);
    tcase_set_timeout(made, 120);
    for (; *tests; tests++)
        tcase_add_test(made, *tests);
    return made;
}

/* Returns the exit status. */
static inline int run_cases(const char *name, TCase *const *cases)
{
    Suite *suite = suite_create(name);
    for (; *cases; cases++)
        suite_add_tcase(suite, *cases);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
