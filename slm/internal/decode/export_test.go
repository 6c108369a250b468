package decode

// For the tests that import the presets, which import this package.
var (
	DecodingError = decodingError
	Requests      = requests
)
