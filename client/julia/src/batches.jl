# Arrays on the memory that the daemon lends.

release(batch::Ptr{Cvoid}) = @ccall lib.stoker_batch_unref(batch::Ptr{Cvoid})::Cvoid

find(batch, name) = @ccall lib.stoker_batch_find(batch::Ptr{Cvoid}, name::Cstring)::Ptr{Cvoid}

function tensor_names(batch)
    count = @ccall lib.stoker_batch_tensor_count(batch::Ptr{Cvoid})::Csize_t
    return map(0:Int(count)-1) do index
        tensor = @ccall lib.stoker_batch_tensor(batch::Ptr{Cvoid}, index::Csize_t)::Ptr{Cvoid}
        unsafe_string(@ccall lib.stoker_tensor_name(tensor::Ptr{Cvoid})::Cstring)
    end
end

# C's row-major shape, backwards, is Julia's column-major one: NCHW is WHCN.
function wrap(::Type{Array{T,N}}, tensor) where {T,N}
    shape = @ccall lib.stoker_tensor_shape(tensor::Ptr{Cvoid})::Ptr{Int64}
    data = @ccall lib.stoker_tensor_data(tensor::Ptr{Cvoid})::Ptr{Cvoid}
    return unsafe_wrap(Array, Ptr{T}(data), ntuple(i -> Int(unsafe_load(shape, N + 1 - i)), Val(N)))
end

# The images, valid until the batch is released, and the caller's own labels.
function contents(::Type{T}, batch, offset) where {T}
    names = tensor_names(batch)
    "partners" in names &&
        throw(Error(:unsupported, "a step that mixes samples needs soft labels, which Stoker.jl lacks"))
    count(==("images"), names) == 1 ||
        throw(Error(:unsupported, "the transform makes several views, and Stoker.jl gives one"))
    labels = wrap(Vector{Int64}, find(batch, "labels")) .+ offset
    return wrap(Array{T,4}, find(batch, "images")), labels
end
