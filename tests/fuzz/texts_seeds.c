/* Texts of each form that are accepted. */
#include "client/lib/state.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/streams.h"
#include "tests/fuzz/texts.h"

#define ADD(form, text) add((form), (text), sizeof(text) - 1)
#define END "\0"

static void add(enum form form, const char *text, size_t size)
{
    seed_begin();
    SEED_BYTES(form);
    seed_append(text, size);
}

void write_seeds(void)
{
    ADD(FORM_VALUE, "18446744073709551614");
    ADD(FORM_VALUE, "1.5 GiB");
    ADD(FORM_VALUE, "cpu\t\u00e9\u20ac\U0001f525");
    ADD(FORM_OPTION, "batch_size=256");
    ADD(FORM_OPTION, "dtype=bfloat16");
    ADD(FORM_OPTION, "device=cuda:1");
    ADD(FORM_OPTION, "socket=/a/b");
    ADD(FORM_FLAGS, "--threads\n4\n--memory=8G\n--io\npread\n--personal\n--cache-dir=here");
    ADD(FORM_FLAGS, "--shared\n--root\ndata\n--socket=/a/b");
    ADD(FORM_CONFIGURATION, "\ufeff[daemon]\r\nthreads = 4 # each\ncache_dir = '/a b'\nio=pread\n");
    ADD(FORM_CONFIGURATION, "[limits]\nmemory = 50%\nmemory = 2G\nstreams = 9\nconnections = 9");
    ADD(FORM_CONFIGURATION, "[root \"/data #1\"]\ngroups = staff, 100 *\n; the end");
    ADD(FORM_CONFIGURATION,
        "[gpus]\ndefault = 7\nGPU-01234567-89ab-cdef-0123-456789abcdef = staff\n");
    ADD(FORM_FIGURES,
        "0::/job/step\n3:cpu:/\n" END "MemTotal: 9 kB\nMemAvailable:  8000 kB\n" END "4096000\n" END
        "100000\n" END "active_file 4096\ninactive_file 8192\n" END "150000 100000\n" END
        "200000\n" END "100000\n" END "0-3,8\n" END "4-7\n" END "1\n");

    char state[STATE_SIZE];
    state_write(state, &(struct cursor){.seed = UINT64_MAX, .saved = {3, 996}}, FINGERPRINT);
    add(FORM_STATE, state, strlen(state));
    for (int i = 0; i < 128; i += 5) {
        const uint8_t bytes[] = {0, i, 1, 1, 3, 3, 1, 0, 1, 9, 3, 1, 1, 1};
        AUTO_FREE char *json = take_transform(&(struct input){bytes, bytes + sizeof(bytes)});
        add(FORM_TRANSFORM, json, strlen(json));
    }
}
