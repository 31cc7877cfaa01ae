from PIL import Image, ImageChops, ImageEnhance, ImageFilter, ImageMath, ImageOps, ImageStat
from samples import digest, photo

image = photo()
for way in Image.Resampling:
    print(
        way.name,
        digest(image.resize((40, 150), way)),
        digest(image.convert("F").resize((9, 9), way)),
    )
for mode in "1 L P I F HSV YCbCr CMYK RGBA".split():
    print(digest(image.convert(mode)), digest(image.convert(mode).convert("RGB")))
for method in range(3):
    print(digest(image.quantize(17, method)), digest(image.quantize(method=method, kmeans=1)))
for kernel in (
    *(ImageFilter.BLUR, ImageFilter.CONTOUR, ImageFilter.EMBOSS, ImageFilter.FIND_EDGES),
    *(ImageFilter.GaussianBlur(2.5), ImageFilter.MedianFilter(), ImageFilter.UnsharpMask()),
):
    print(digest(image.filter(kernel)))
for change in ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast:
    print(digest(change(image).enhance(0.4)), digest(change(image).enhance(1.7)))
for change in ImageOps.autocontrast, ImageOps.equalize, ImageOps.invert, ImageOps.mirror:
    print(digest(change(image)))

turned = image.rotate(33, Image.Resampling.BICUBIC)
print(digest(turned), digest(ImageChops.overlay(image, turned)), digest(image.reduce(3)))
print(digest(image.transform((50, 50), Image.Transform.PERSPECTIVE, (1, 0, 3, 0, 1, 2, 0.01, 0))))
print(
    ImageStat.Stat(image).sum, image.histogram()[:9], image.getextrema(), image.getcolors(10**4)[:3]
)
print(digest(ImageMath.lambda_eval(lambda it: it["a"] * 2**24 + 1, a=image.convert("L"))))
print(
    list(Image.new("I", (1, 1), 2**31 + 5).getdata()),
    Image.new("RGBA", (1, 1), 2**32 - 2).tobytes(),
)
