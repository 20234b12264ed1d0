/* Finds the message in proto/ops/ that an Operation names. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#define MAX_NESTING 16 /* of steps within steps */

/* Every message in proto/ops/, and then NULL. The build writes it. */
extern const ProtobufCMessageDescriptor *const operation_messages[];

/* NULL if there is none. */
const ProtobufCMessageDescriptor *operation_find(const char *name);

/* As users write it: "RandomCrop", "albumentations.RandomCrop". */
const char *operation_title(const ProtobufCMessageDescriptor *message);
