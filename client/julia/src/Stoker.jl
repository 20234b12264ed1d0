"""
Batches of training images from the Stoker daemon, in Flux's WHCN order.

```julia
steps = [Stoker.Step(:RandomResizedCrop; size = 224), Stoker.Step(:RandomHorizontalFlip)]
loader = Stoker.Loader(Stoker.ImageFolder("imagenet/train"), steps; batch_size = 256)
for (x, y) in loader
    # x is 224 × 224 × 3 × 256, and y counts classes from 1
end
```

Nothing is exported. The interface is `ImageFolder`, `ImageList`, `Step`, `Loader`, `borrow`,
`set_epoch!`, `state`, `load_state!` and `Error`.
"""
module Stoker

include("library.jl")
include("steps.jl")
include("datasets.jl")
include("batches.jl")
include("loader.jl")

end
