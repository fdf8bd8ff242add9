from jetson_kit import errors

INTERRUPTED = 130

EXIT_CODES: dict[type[errors.KitError], int] = {
    errors.KitError: 1,
    errors.UsageError: 2,
    errors.UnsupportedError: 3,
    errors.HostError: 4,
    errors.DownloadError: 5,
    errors.AccessError: 6,
    errors.NotEnoughMemoryError: 7,
    errors.EngineError: 8,
    errors.ServerError: 9,
    errors.InputError: 10,
    errors.BusyError: 11,
}


def exit_code(error: errors.KitError) -> int:
    return next(EXIT_CODES[kind] for kind in type(error).__mro__ if kind in EXIT_CODES)
