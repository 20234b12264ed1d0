# Transforms, and the JSON that libstoker takes them in.

"""
    Step(name; parameters...)

One operation of a transform, with the name and parameters that it has in the C interface. A size
is `(height, width)` or one number.

```julia
Step(:Resize; size = 256, interpolation = :bicubic)
Step(:RandomApply; transforms = [Step(:RandomVerticalFlip; p = 1)], p = 0.1)
```
"""
struct Step
    json::String

    function Step(name::Union{Symbol,AbstractString}; parameters...)
        return new("{$(json(name)): $(json(values(parameters)))}")
    end
end

Base.show(io::IO, step::Step) = print(io, "Stoker.Step ", step.json)

json(step::Step) = step.json
json(::Nothing) = "null"
json(number::Integer) = string(number)
json(items::Union{Tuple,AbstractVector}) = "[" * join(map(json, items), ", ") * "]"
json(fields::NamedTuple) =
    "{" * join(("$(json(name)): $(json(value))" for (name, value) in pairs(fields)), ", ") * "}"
json(value) = throw(Error(:argument, "a step cannot take $(repr(value))"))

function json(number::Real)
    isfinite(number) || throw(Error(:argument, "a step cannot take $number"))
    return string(Float64(number))
end

function json(text::Union{Symbol,AbstractString})
    escape(found) = "\\u" * string(codepoint(only(found)); base = 16, pad = 4)
    return "\"" * replace(string(text), r"[\x00-\x1f\"\\]" => escape) * "\""
end
