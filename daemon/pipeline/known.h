/* Protobuf passes over what it does not know, which in a request would change pixels in silence. */
#pragma once

#include "proto/error.h"
#include "proto/wire.h"

#define MAY_BE_TOO_OLD "; stokerd " STOKER_RELEASE " may be older than the client"

/* Refuses a field or value that this daemon does not know, at any depth of any message. */
int check_known(const ProtobufCMessage *message, struct error *err);
