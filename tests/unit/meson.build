# One folder per part of the product.
subdir('kernels')
subdir('jpeg')
subdir('proto')
subdir('daemon')
subdir('client')
subdir('cache')
subdir('cuda')
