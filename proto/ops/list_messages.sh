#!/bin/sh
# Prints the C table of the messages in the given .proto files. See operation.h.
set -eu
for file; do
    echo "#include \"proto/ops/$(basename "$file" .proto).pb-c.h\""
done
echo '#include "proto/operation.h"'
echo 'const ProtobufCMessageDescriptor *const operation_messages[] = {'
# protoc-c puts "_" before each capital that follows anything but a capital.
awk '/^package / { sub(";", "", $2); package = $2 }
     /^message / { name = $2; gsub(/[^A-Z][A-Z]/, "&\n", name)
                   gsub(/[A-Z]\n/, "_&", name); gsub("\n", "", name)
                   print "    &" package "__" tolower(name) "__descriptor," }' "$@"
echo '    NULL,'
echo '};'
