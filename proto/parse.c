#include "proto/parse.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

int parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *number,
                 struct error *err)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < least || value > most)
        return error_set(err, ERROR_ARGUMENT,
                         "expected a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
                         least, most, text);
    *number = value;
    return 0;
}

int parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    static const char units[] = "KMGT";
    char *end;
    double value = strtod(text, &end);
    bool plain = end > text && end == text + strspn(text, "0123456789.");
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        value *= (double)(KIB << 10 * (unit - units));
        end += strncasecmp(end + 1, "iB", 2) == 0 ? 2 : 1;
    }
    if (!plain || (*end && strcasecmp(end, "B") != 0) || value > 0x1p60)
        return error_set(err, ERROR_ARGUMENT, "expected a size such as 512M or 8G, not \"%s\"",
                         text);
    *bytes = (uint64_t)value;
    return 0;
}

int parse_choice(const char *text, const char *choices, struct error *err)
{
    const char *choice = choices;
    for (int place = 0; *choice; place++) {
        size_t length = strcspn(choice, "|");
        if (strlen(text) == length && strncasecmp(text, choice, length) == 0)
            return place;
        choice += length + (choice[length] == '|');
    }
    return error_set(err, ERROR_ARGUMENT, "expected %s, not \"%s\"", choices, text);
}
