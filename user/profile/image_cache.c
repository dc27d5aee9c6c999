#include "profile/image_cache.h"

#include <fcntl.h>

#include "base/hash.h"
#include "formats/image.h"

void image_cache_free(struct image_cache *cache)
{
    HASH_FREE(cache->images, image, table_free(&image->table));
}

const struct table *image_cache_find(struct image_cache *cache, const struct mapped_object *object)
{
    struct cached_image *image;

    HASH_FIND_PTR(cache->images, &object, image);
    if (image)
        return &image->table;
    image = NEW(struct cached_image);
    image->object = object;
    HASH_ADD_PTR(cache->images, object, image);

    AUTO_FREE char *beside =
        xprintf("%s" IMAGES_SUFFIX "/%s", cache->recording, basename(object->path));
    const char *paths[] = {beside, object->path};

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        AUTO_CLOSE int fd = open(paths[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        if (fd >= 0 && image_read_places(fd, &object->id, &image->table) == 0)
            return &image->table;
    }
    log_message("%s is missing, unreadable or from another recording; its code has no names",
                object->path);
    return &image->table;
}
