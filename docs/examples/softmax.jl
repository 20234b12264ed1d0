# Fits a linear classifier to a folder of images.
#
#     julia --project=client/julia softmax.jl FOLDER

using Stoker

const SIZE = 16

# One step of gradient descent. Returns the loss before it.
function learn!(weights, x, y)
    inputs = reshape(x, :, length(y))
    odds = exp.(weights * inputs)
    chances = odds ./ sum(odds; dims = 1)
    wanted = axes(weights, 1) .== y'
    weights .-= 0.005f0 .* (chances .- wanted) * inputs' ./ length(y)
    return -sum(log, chances[wanted]) / length(y)
end

function main(folder)
    dataset = Stoker.ImageFolder(folder)
    steps = [
        Stoker.Step(:Resize; size = (SIZE, SIZE)),
        Stoker.Step(:RandomHorizontalFlip),
        Stoker.Step(:Normalize; mean = 0.5, std = 0.25),
    ]
    weights = zeros(Float32, length(dataset.classes), SIZE * SIZE * 3)
    Stoker.Loader(dataset, steps; batch_size = 16, shuffle = true, drop_last = true) do loader
        for epoch in 1:5
            losses = Float32[]
            Stoker.borrow(loader) do x, y # no copy; or `for (x, y) in loader`, to keep them
                push!(losses, learn!(weights, x, y))
            end
            println("epoch $epoch: loss $(round(sum(losses) / length(loader); digits = 4))")
        end
    end
end

main(only(ARGS))
