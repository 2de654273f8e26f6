"""The one folder that reads the objects of Bambi, and of formulae, its formula parser.

`likelihood` reads the terms and the response, and `arguments` what the user gave to make the model.
`objects` has what both need.
"""
