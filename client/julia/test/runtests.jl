# Needs libstoker on the library path. It uses the daemon that any client would.

using Stoker
using Stoker: ImageFolder, ImageList, Loader, Step
using Test

const WIDTH, HEIGHT, COUNT = 7, 5, 10

# Every level tells its column, row, channel and image apart.
picture(number) = [UInt8(x + 8y + 50c + 5number) for x in 1:WIDTH, y in 1:HEIGHT, c in 1:3]
pictures(numbers) = stack(picture, numbers)
numbers_of(x) = Int.((x[1, 1, 1, :] .- picture(0)[1]) .÷ 5)
numbers_in(batches) = reduce(vcat, (numbers_of(x) for (x, _) in batches); init = Int[])

function make_folder(root)
    for number in 1:COUNT
        folder = mkpath(joinpath(root, number <= 4 ? "cat" : "dog"))
        header = "P6 $WIDTH $HEIGHT 255\n"
        path = joinpath(folder, lpad(number, 2, '0') * ".ppm")
        write(path, header, permutedims(picture(number), (3, 1, 2)))
    end
    return root
end

function failure(f)
    try
        f()
    catch error
        return error::Stoker.Error
    end
    error("nothing was thrown")
end

mapping_of(array) = only(filter(readlines("/proc/self/maps")) do line
    first, last = parse.(UInt, split(split(line)[1], '-'); base = 16)
    first <= UInt(pointer(array)) < last
end)

const root = make_folder(mktempdir())
const folder = ImageFolder(root)
levels(steps = Step[]; options...) = Loader(folder, steps; batch_size = 4, dtype = UInt8, options...)

@testset "Stoker" begin
    @testset "a folder counts its classes from 1" begin
        @test length(folder) == COUNT
        @test folder.classes == ["cat", "dog"]
        @test folder.labels == [fill(1, 4); fill(2, 6)]
    end

    @testset "batches are WHCN" begin
        loader = levels()
        batches = collect(loader)
        @test length(loader) == 3
        @test batches isa Vector{Tuple{Array{UInt8,4},Vector{Int64}}}
        @test first.(batches) == pictures.([1:4, 5:8, 9:10])
        @test reduce(vcat, last.(batches)) == folder.labels
        @test length(levels(; drop_last = true)) == 2
    end

    @testset "floats" begin
        x, _ = first(Loader(folder; batch_size = 4))
        @test x isa Array{Float32,4} && x == pictures(1:4) ./ 255.0f0
        steps = [Step(:Normalize; mean = (0.5f0, 1 // 4, 0), std = 2)]
        half, _ = first(Loader(folder, steps; batch_size = 4, dtype = Float16))
        @test half == Float16.((x .- reshape(Float32[0.5, 0.25, 0], 1, 1, 3)) ./ 2)
    end

    @testset "steps" begin
        flip = Step(:RandomApply; transforms = [Step(:RandomHorizontalFlip; p = 1)], p = 1.0)
        x, _ = first(levels([flip, Step("center_crop"; size = (3, 5))]))
        @test x == pictures(1:4)[6:-1:2, 2:4, :, :]
        x, _ = first(levels([Step(:Resize; size = [10, 14], interpolation = :nearest)]))
        @test x == repeat(pictures(1:4); inner = (2, 2, 1, 1))
    end

    @testset "a list keeps its labels" begin
        list = ImageList(["dog/10.ppm", joinpath(root, "cat/02.ppm")], [0, -7]; root)
        @test only(Loader(list; batch_size = 2, dtype = UInt8)) == (pictures([10, 2]), [0, -7])
    end

    @testset "what is iterated is the caller's own" begin
        loader = levels(; batch_size = 1)
        kept = collect(loader)
        for _ in 1:5
            Stoker.borrow((x, _) -> fill!(x, 0), loader)
        end
        close(loader)
        @test first.(kept) == [pictures([number]) for number in 1:COUNT]
        @test !occursin("memfd:", mapping_of(kept[1][1]))
    end

    @testset "what is borrowed is the daemon's memory, and goes back" begin
        loader = levels()
        for _ in 1:40 # more than a ring has slots
            @test_throws ErrorException Stoker.borrow((_, _) -> error("the trainer's"), loader)
        end
        seen = []
        Stoker.borrow(loader) do x, y
            @test occursin("memfd:", mapping_of(x))
            push!(seen, (copy(x), y))
        end
        @test seen == collect(loader)
    end

    @testset "each pass is an epoch" begin
        loader = levels(; shuffle = true, seed = typemax(UInt64))
        @test !isempty(loader)
        epochs = [numbers_in(loader), numbers_in(loader)]
        @test epochs[1] != epochs[2] && all(==(1:COUNT), sort.(epochs))
        @test numbers_in(Stoker.set_epoch!(loader, 0)) == epochs[1]
        _, earlier = iterate(loader)
        iterate(loader)
        @test iterate(loader, earlier) === nothing
    end

    @testset "a state resumes at another batch size and world size" begin
        whole = numbers_in(levels(; shuffle = true, seed = 3))
        loader = levels(; shuffle = true, seed = 3)
        first(loader)
        for rank in 0:1
            other = levels(; shuffle = true, batch_size = 2, rank, world_size = 2)
            Stoker.load_state!(other, Stoker.state(loader))
            @test numbers_in(collect(other)) == whole[5+rank:2:end]
        end
    end

    @testset "tasks on any thread" begin
        expected = collect(levels())
        tasks = [Threads.@spawn (GC.gc(false); collect(levels())) for _ in 1:4]
        @test all(==(expected), fetch.(tasks))
    end

    @testset "a bad file is named" begin
        bad = joinpath(mktempdir(), "bad.jpg")
        write(bad, "no image")
        list = ImageList([joinpath(root, "cat/01.ppm"), bad], [1, 2])
        found = failure(() -> collect(Loader(list; batch_size = 2)))
        @test (found.kind, found.path) == (:sample, bad)
        loader = Loader(list; batch_size = 2, dtype = UInt8, on_error = :replace)
        @test @test_logs((:warn, r"bad\.jpg"), collect(loader)) == [(pictures([1, 1]), [1, 1])]
    end

    @testset "$words" for (kind, words, attempt) in [
        (:dataset, "absent", () -> ImageFolder(joinpath(root, "absent"))),
        (:daemon, "nobody", () -> levels(; socket = joinpath(root, "nobody"))),
        (:argument, "1 paths and 2 labels", () -> ImageList(["a"], [1, 2])),
        (:argument, "NUL", () -> ImageList(["a\0b"], [1])),
        (:argument, "batch_size", () -> levels(; batch_size = 0)),
        (:argument, "shufle", () -> levels(; shufle = true)),
        (:argument, "Float64", () -> levels(; dtype = Float64)),
        (:unsupported, "omit device", () -> levels(; device = "cuda")),
        (:unsupported, "Twi\"rl", () -> levels([Step("Twi\"rl")])),
        (:argument, "sise", () -> levels([Step(:Resize; sise = 3)])),
        (:argument, "NaN", () -> Step(:RandomHorizontalFlip; p = NaN)),
        (:argument, "sin", () -> levels([sin])),
        (:unsupported, "several views", () -> first(levels([Step(:FiveCrop; size = 2)]))),
        (:unsupported, "soft labels", () -> first(Loader(folder, [Step(:MixUp)]; batch_size = 4))),
        (:argument, "not -1", () -> Stoker.set_epoch!(levels(), -1)),
        (:argument, "state", () -> Stoker.load_state!(levels(), "{}")),
        (:argument, "closed", () -> first(Loader(identity, folder; batch_size = 1))),
    ]
        found = failure(attempt)
        @test found.kind == kind
        @test occursin(words, sprint(showerror, found))
    end
end
