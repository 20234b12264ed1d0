# libstoker's statuses, handles and options. <stoker.h> describes the calls.

const lib = "libstoker.so.0"

const AGAIN, END = 1, 2
const KINDS =
    (:argument, :unsupported, :dataset, :sample, :memory, :system, :daemon, :protocol, :device)

# A thread inside C holds up its other tasks, Ctrl-C and every thread's garbage collection.
const WAIT_MS = 10

"""
    Error <: Exception

A failure, with a `message`. Its `kind` is one of $(join(map(k -> "`:$k`", KINDS), ", ")).
For `:sample`, `path` names the bad file.
"""
struct Error <: Exception
    kind::Symbol
    message::String
    path::String
end

Error(kind::Symbol, message::AbstractString) = Error(kind, message, "")

Base.showerror(io::IO, error::Error) = print(io, "Stoker: ", error.message)

# The message belongs to the thread, so no yield may come between a call and this.
function check(status::Cint)
    status >= 0 && return status
    message = unsafe_string(@ccall lib.stoker_error_message()::Cstring)
    path = unsafe_string(@ccall lib.stoker_error_path()::Cstring)
    throw(Error(get(KINDS, -status, :system), message, path))
end

# Logs one of libstoker's warnings, and tells whether there was one.
function warn(text::Cstring)
    text == C_NULL || @warn unsafe_string(text)
    return text != C_NULL
end

# Repeats a call that waits, and lets other tasks run in between.
function await(call)
    while (status = call()) == AGAIN
        yield()
    end
    return status
end

# Owns a C object. Passing it to `@ccall` keeps it alive for the call.
mutable struct Handle
    address::Ptr{Cvoid}
end

# `make` stores the object in the reference that it is given.
function Handle(make, free)
    address = Ref(C_NULL)
    check(make(address))
    return finalizer(Handle(address[])) do handle
        free(handle.address)
        handle.address = C_NULL
    end
end

function Base.unsafe_convert(::Type{Ptr{Cvoid}}, handle::Handle)
    handle.address == C_NULL && throw(Error(:argument, "the loader is closed"))
    return handle.address
end

function with_options(use, settings)
    options = @ccall lib.stoker_options_new()::Ptr{Cvoid}
    options == C_NULL && throw(OutOfMemoryError())
    try
        for (name, value) in pairs(settings)
            value === nothing && continue
            text = string(value)
            check(@ccall lib.stoker_options_set(options::Ptr{Cvoid}, name::Cstring, text::Cstring)::Cint)
        end
        return use(options)
    finally
        @ccall lib.stoker_options_free(options::Ptr{Cvoid})::Cvoid
    end
end
