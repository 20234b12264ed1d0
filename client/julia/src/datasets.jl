# Lists of files with their labels.

abstract type Dataset end

Base.length(dataset::Dataset) = length(dataset.labels)
Base.show(io::IO, dataset::Dataset) = print(io, typeof(dataset), " of ", length(dataset), " images")

free_dataset(address) = @ccall lib.stoker_dataset_free(address::Ptr{Cvoid})::Cvoid

"""
    ImageFolder(root; socket = nothing)

The images in one subfolder of `root` per class, in torchvision's order. `classes` holds the
subfolders' names, and `labels` each image's place in `classes`, from 1.
"""
struct ImageFolder <: Dataset
    handle::Handle
    classes::Vector{String}
    labels::Vector{Int}
end

function ImageFolder(root::AbstractString; socket = nothing)
    handle = with_options((; socket)) do options
        Handle(free_dataset) do out
            @ccall lib.stoker_dataset_from_folder(
                root::Cstring, options::Ptr{Cvoid}, out::Ptr{Ptr{Cvoid}})::Cint
        end
    end
    await() do
        status = check(@ccall lib.stoker_dataset_wait(handle::Ptr{Cvoid}, WAIT_MS::Cint)::Cint)
        warn(@ccall lib.stoker_take_warning()::Cstring)
        return status
    end
    GC.@preserve handle begin
        warn(@ccall lib.stoker_dataset_warning(handle::Ptr{Cvoid})::Cstring)
        class_count = @ccall lib.stoker_dataset_class_count(handle::Ptr{Cvoid})::Csize_t
        classes = map(0:Int(class_count)-1) do index
            name = @ccall lib.stoker_dataset_class_name(handle::Ptr{Cvoid}, index::Csize_t)::Cstring
            unsafe_string(name)
        end
        count = @ccall lib.stoker_dataset_size(handle::Ptr{Cvoid})::Csize_t
        labels = @ccall lib.stoker_dataset_labels(handle::Ptr{Cvoid})::Ptr{Int64}
        return ImageFolder(handle, classes, unsafe_wrap(Array, labels, count) .+ 1)
    end
end

"""
    ImageList(paths, labels; root = pwd())

Files, and an integer for each that batches give back as it is. Relative paths start at `root`.
"""
struct ImageList <: Dataset
    handle::Handle
    labels::Vector{Int}
end

function ImageList(
    paths::AbstractVector{<:AbstractString},
    labels::AbstractVector{<:Integer};
    root::AbstractString = pwd(),
)
    length(paths) == length(labels) ||
        throw(Error(:argument, "there are $(length(paths)) paths and $(length(labels)) labels"))
    any(contains('\0'), paths) && throw(Error(:argument, "a path cannot hold a NUL"))
    names, numbers = join(path * '\0' for path in paths), collect(Int64, labels)
    handle = Handle(free_dataset) do out
        @ccall lib.stoker_dataset_from_files(
            root::Cstring, names::Ptr{UInt8}, sizeof(names)::Csize_t, numbers::Ptr{Int64},
            length(numbers)::Csize_t, out::Ptr{Ptr{Cvoid}})::Cint
    end
    return ImageList(handle, numbers)
end

# What to add to libstoker's labels.
label_offset(::ImageFolder) = 1
label_offset(::ImageList) = 0
