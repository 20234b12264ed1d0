# Passes over a dataset.

const DTYPES = Dict(Float32 => "float32", Float16 => "float16", UInt8 => "uint8")

"""
    Loader(dataset, steps = Step[]; batch_size, dtype = Float32, options...)
    Loader(f, dataset, steps; ...)

Iterates `(x, y)` for one epoch each time. `x` is a width × height × channels × samples `Array` of
`dtype` (`Float32`, `Float16` or `UInt8`) and `y` a `Vector{Int64}`. Both are the caller's own;
[`borrow`](@ref) saves the copy. `length` gives this rank's batches in a whole epoch.

The options are those of the C interface, such as `shuffle`, `seed`, `drop_last`, `rank`,
`world_size` and `on_error`, less `device`, `layout` and `ragged`. The second form calls `f` on the
loader and then closes it.
"""
mutable struct Loader{T}
    const handle::Handle
    const label_offset::Int
    const lock::ReentrantLock # libstoker's loader takes one call at a time
    pass::Int # the number of the pass that may go on
end

free_loader(address) = @ccall lib.stoker_loader_free(address::Ptr{Cvoid})::Cvoid

function Loader(dataset::Dataset, steps = Step[]; batch_size, dtype = Float32, options...)
    haskey(DTYPES, dtype) ||
        throw(Error(:argument, "dtype must be Float32, Float16 or UInt8, not $(repr(dtype))"))
    for name in (:device, :layout, :ragged)
        haskey(options, name) &&
            throw(Error(:unsupported, "Stoker.jl gives WHCN arrays in host memory, so omit $name"))
    end
    transform = json(steps)
    handle = with_options((; batch_size, dtype = DTYPES[dtype], layout = "NCHW", options...)) do set
        Handle(free_loader) do out
            @ccall lib.stoker_loader_new(
                dataset.handle::Ptr{Cvoid}, transform::Cstring, set::Ptr{Cvoid},
                out::Ptr{Ptr{Cvoid}})::Cint
        end
    end
    loader = Loader{dtype}(handle, label_offset(dataset), ReentrantLock(), 0)
    try
        await() do
            status = check(@ccall lib.stoker_loader_connect(handle::Ptr{Cvoid}, WAIT_MS::Cint)::Cint)
            report_warnings(loader)
            return status
        end
    catch
        close(loader)
        rethrow()
    end
    return loader
end

function Loader(f::Function, arguments...; options...)
    loader = Loader(arguments...; options...)
    try
        return f(loader)
    finally
        close(loader)
    end
end

Base.close(loader::Loader) = @lock loader.lock finalize(loader.handle)
Base.show(io::IO, loader::Loader) = print(io, typeof(loader))
Base.eltype(::Type{Loader{T}}) where {T} = Tuple{Array{T,4},Vector{Int64}}

Base.length(loader::Loader) =
    Int(@lock loader.lock @ccall lib.stoker_loader_length(loader.handle::Ptr{Cvoid})::UInt64)

# A resumed pass is shorter than `length`, so `collect` must not go by that.
Base.IteratorSize(::Type{<:Loader}) = Base.SizeUnknown()

# Spares `isempty` and `zip` from starting a pass, which would use up an epoch.
Base.isdone(loader::Loader) = length(loader) == 0

function start!(loader::Loader)
    @lock loader.lock begin
        check(@ccall lib.stoker_loader_start(loader.handle::Ptr{Cvoid})::Cint)
        return loader.pass += 1
    end
end

function report_warnings(loader::Loader)
    while warn(@ccall lib.stoker_loader_take_warning(loader.handle::Ptr{Cvoid})::Cstring)
    end
end

# Gives `use(x, y)` for the next batch, or `nothing` if the pass is over or another has begun.
function with_next(use, loader::Loader{T}, pass) where {T}
    batch = Ref(C_NULL)
    try
        status = await() do
            @lock loader.lock begin
                pass == loader.pass || return Cint(END)
                result = check(@ccall lib.stoker_loader_next(
                    loader.handle::Ptr{Cvoid}, WAIT_MS::Cint, batch::Ptr{Ptr{Cvoid}})::Cint)
                report_warnings(loader)
                return result
            end
        end
        return status == END ? nothing : use(contents(T, batch[], loader.label_offset)...)
    finally
        batch[] == C_NULL || release(batch[])
    end
end

Base.iterate(loader::Loader, pass = start!(loader)) =
    with_next((x, y) -> ((copy(x), y), pass), loader, pass)

"""
    borrow(f, loader)

Calls `f(x, y)` on each batch of one epoch, with no copy: `x` lies in the daemon's memory, and may
be written to. Neither `x` nor a view or reshape of it may be used after `f` has returned. Keep
`copy(x)` instead.
"""
function borrow(f, loader::Loader)
    pass = start!(loader)
    while with_next((x, y) -> (f(x, y); true), loader, pass) !== nothing
    end
end

"""
    set_epoch!(loader, epoch)

Sets the epoch of the next pass. Epochs count from 0, and each pass advances them by itself. A
position that was loaded for this same epoch is kept.
"""
function set_epoch!(loader::Loader, epoch::Integer)
    0 <= epoch <= typemax(UInt32) ||
        throw(Error(:argument, "epoch must be from 0 to $(Int(typemax(UInt32))), not $epoch"))
    @lock loader.lock begin
        @ccall lib.stoker_loader_set_epoch(loader.handle::Ptr{Cvoid}, epoch::UInt64)::Cvoid
    end
    return loader
end

"""
    state(loader) -> String

The position after the last batch, as JSON. It is equal on all ranks.
"""
function state(loader::Loader)
    @lock loader.lock GC.@preserve loader begin
        return unsafe_string(@ccall lib.stoker_loader_save(loader.handle::Ptr{Cvoid})::Cstring)
    end
end

"""
    load_state!(loader, saved)

Makes the next pass go on from a [`state`](@ref), at any batch size and world size.
"""
function load_state!(loader::Loader, saved::AbstractString)
    @lock loader.lock begin
        check(@ccall lib.stoker_loader_load(loader.handle::Ptr{Cvoid}, saved::Cstring)::Cint)
        loader.pass += 1
    end
    return loader
end
