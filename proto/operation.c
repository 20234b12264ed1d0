#include "proto/operation.h"

#include <ctype.h>
#include <string.h>

const char *operation_title(const ProtobufCMessageDescriptor *message)
{
    return strcmp(message->package_name, "pb") == 0 ? message->short_name : message->name;
}

static bool spells(const char *name, const char *title)
{
    for (; *name; name++)
        if (*name != '_' && tolower((unsigned char)*name) != tolower((unsigned char)*title++))
            return false;
    return !*title;
}

const ProtobufCMessageDescriptor *operation_find(const char *name)
{
    const ProtobufCMessageDescriptor *const *message = operation_messages;
    while (*message && !spells(name, operation_title(*message)))
        message++;
    return *message;
}
